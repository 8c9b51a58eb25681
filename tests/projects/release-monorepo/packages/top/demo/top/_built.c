#include <Python.h>
#include <base.h>
#include <cuda.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_built", NULL, -1, NULL};

PyMODINIT_FUNC PyInit__built(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntMacro(module, CUDA_VERSION);
    PyModule_AddIntMacro(module, SIBLING_CUDA_VERSION);
    PyModule_AddStringConstant(module, "HEADER", base_header);
    return module;
}
