/* It lies in the package's folder, where some backends pack it too. */
#include <Python.h>

#include "generated.h"
#include "number.h"

int from_archive(void);

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo.module", NULL, -1};

PyMODINIT_FUNC PyInit_module(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddObject(module, "value", Py_BuildValue("[iiii]", 1000, NUMBER, GENERATED, from_archive()));
    return module;
}
