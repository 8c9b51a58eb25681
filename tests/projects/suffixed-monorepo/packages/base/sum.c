#include <Python.h>
#include <answer.h>
#include <madeup.h>

int logger(void);

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_sum", NULL, -1, NULL};

PyMODINIT_FUNC PyInit__sum(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "value", ANSWER + FOR_EVERY_MAJOR + logger() + madeup());
    return module;
}
