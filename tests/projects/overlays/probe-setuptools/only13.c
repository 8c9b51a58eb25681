#include <Python.h>
#include <cuda.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "only13", NULL, -1, NULL};

PyMODINIT_FUNC PyInit_only13(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "VERSION", CUDA_VERSION);
    return module;
}
