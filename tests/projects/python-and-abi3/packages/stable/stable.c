#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdlib.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "stable"};
PyMODINIT_FUNC PyInit_stable(void) {
    definition.m_doc = getenv("HOME");  /* auditwheel needs to see a libc in use */
    return PyModuleDef_Init(&definition);
}
