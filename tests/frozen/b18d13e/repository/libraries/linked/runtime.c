#include <Python.h>
#include <cuda.h>

int cudaRuntimeGetVersion(int *version);

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "runtime", NULL, -1, NULL};

PyMODINIT_FUNC PyInit_runtime(void) {
    int loaded = 0;
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    cudaRuntimeGetVersion(&loaded);
    PyModule_AddIntConstant(module, "BUILT", CUDA_VERSION / 1000);
    PyModule_AddIntConstant(module, "LOADED", loaded / 1000);
    PyModule_AddIntConstant(module, "IS_LEGACY", LEGACY);
    return module;
}
