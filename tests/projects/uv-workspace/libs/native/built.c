#include <Python.h>
#include <cuda.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "built", NULL, -1, NULL};

PyMODINIT_FUNC PyInit_built(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "MAJOR", CUDA_VERSION / 1000);
    return module;
}
