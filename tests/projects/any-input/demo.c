/* Each input may be in any folder of the search path, and the first that has it wins. */
#include <Python.h>

#include <required.h>
#if __has_include(<optional.h>)
#include <optional.h>
#else
#define OPTIONAL 0
#endif
#include "generated.h"

#define EMBED(name, file) \
    asm(".pushsection .rodata\n" #name ": .incbin \"" file "\"\n.byte 0\n.popsection")
EMBED(embedded, "embedded.bin");
extern const char embedded[] __attribute__((visibility("hidden")));

long sum_of_sources; /* each globbed source adds to it */

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "demo", NULL, -1};

PyMODINIT_FUNC PyInit_demo(void) {
    PyObject *module = PyModule_Create(&definition);
    PyObject *value = Py_BuildValue("[iiisl]", REQUIRED, OPTIONAL, GENERATED, embedded, sum_of_sources);
    PyModule_AddObject(module, "value", value);
    return module;
}
