#include <Python.h>
#include <cuda.h>
#include "include/b.h"

int a(void);

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo", NULL, -1, NULL};

PyMODINIT_FUNC PyInit_demo(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "value", a() + B + C);
    return module;
}
