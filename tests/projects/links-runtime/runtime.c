#include <Python.h>
#include <cuda_runtime_api.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo.runtime", NULL, -1, NULL};

PyMODINIT_FUNC PyInit_runtime(void) {
    int version = 0;
    cudaRuntimeGetVersion(&version);
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "version", version);
    return module;
}
