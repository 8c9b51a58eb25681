#include <Python.h>
#include <c10/core/ScalarType.h>

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo", nullptr, -1};

PyMODINIT_FUNC PyInit_demo() {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "value", c10::elementSize(c10::kFloat));
    return module;
}
