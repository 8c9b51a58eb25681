"""Tiny real extensions and shared libraries, as bytes for a wheel."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

import pytest

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")

needs_compiler = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc on Linux"
)

_EXTENSION = r"""
#include <Python.h>
#include <unistd.h>
#ifdef CALLS
int CALLS(void);
#else
static int none(void) { return 0; }
#define CALLS none
#endif
static int runs;
static PyObject *call(PyObject *self, PyObject *unused) { return PyLong_FromLong(CALLS()); }
static PyMethodDef methods[] = {{"call", call, METH_NOARGS, NULL}, {NULL}};
static PyType_Slot type_slots[] = {{0, NULL}};
static PyType_Spec type = {MODULE ".Thing", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, type_slots};

static int fill(PyObject *module) {
    Py_BEGIN_ALLOW_THREADS
    usleep(20000);  /* other threads get to meet the module half made */
    Py_END_ALLOW_THREADS
    PyModule_AddObject(module, "Thing", PyType_FromSpec(&type));
    PyModule_AddIntConstant(module, "RUNS", ++runs);
    return PyModule_AddIntConstant(module, "MAJOR", MAJOR);
}

#ifdef SINGLE_PHASE
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, MODULE, "Compiled.", -1, methods};
PyMODINIT_FUNC INIT(void) {
    PyObject *module = PyModule_Create(&definition);
    return fill(module) ? NULL : module;
}
#else
static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, fill},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, MODULE, "Compiled.", 0, methods, slots};
PyMODINIT_FUNC INIT(void) { return PyModuleDef_Init(&definition); }
#endif
"""


@cache
def extension(name, major, *flags, links=None, rpath=None, include=None):
    """A module with `MAJOR`, `RUNS`, `Thing`, and `call()`, which calls the library `links`."""
    defines = [f'-DMODULE="{name}"', f"-DINIT=PyInit_{name.rpartition('.')[2]}", f"-DMAJOR={major}"]
    defines += [f"-DCALLS={links}_value"] if links else []
    include = include or sysconfig.get_path("include")
    return _compile(_EXTENSION, [f"-I{include}", *defines, *flags], links, rpath)


@cache
def library(name, value, *flags, links=None, rpath=None, soname=True):
    """`libNAME.so`, whose `NAME_value()` returns `value` plus that of the library `links`."""
    source = f"int {links}_value(void);" if links else ""
    source += (
        f"int {name}_value(void) {{ return {value}{f' + {links}_value()' if links else ''}; }}"
    )
    return _compile(source, [*flags, *([f"-Wl,-soname,lib{name}.so"] * soname)], links, rpath)


def program(links, rpath):
    source = f"int {links}_value(void); int main(void) {{ return {links}_value(); }}"
    return _compile(source, [], links, rpath, shared=False)


def _compile(source, flags, links, rpath, shared=True):
    with tempfile.TemporaryDirectory() as folder:
        command = ["gcc", "-fPIC", "-O0", "-s", "-xc", "-", "-o", "out", *flags]
        command += ["-shared"] if shared else []
        if links:
            Path(folder, f"lib{links}.so").write_bytes(library(links, 0))
            command += ["-L.", f"-l{links}"]
        command += [f"-Wl,-rpath,{rpath}"] if rpath else []
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


@cache
def compile_library(source, *flags):
    return _compile(source, list(flags), None, None)
