#include <Python.h>
#include <cuda.h>

int answer(void);

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_built", NULL, -1, NULL};

PyMODINIT_FUNC PyInit__built(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntMacro(module, CUDA_VERSION);
    PyModule_AddIntConstant(module, "ANSWER", answer());
    PyModule_AddStringMacro(module, BINDINGS);
    PyModule_AddStringMacro(module, TOOLKIT);
    PyModule_AddStringMacro(module, TOOLKIT_IN_OWN_SETTING);
    return module;
}
