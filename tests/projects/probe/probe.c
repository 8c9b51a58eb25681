#include <Python.h>
#include <cuda.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "probe", NULL, -1, NULL};

PyMODINIT_FUNC PyInit_probe(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "VERSION", CUDA_VERSION);
    return module;
}
