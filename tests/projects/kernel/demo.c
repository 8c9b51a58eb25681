#include <Python.h>

int nvcc_major(void);
int host_gcc(void);

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo", NULL, -1, NULL};

PyMODINIT_FUNC PyInit_demo(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "nvcc", nvcc_major());
    PyModule_AddIntConstant(module, "gcc", host_gcc());
    return module;
}
