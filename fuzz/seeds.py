"""The sound inputs that each fuzzer starts from. It needs gcc, and MinGW for some of them."""

import bz2
import io
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
import zlib
from pathlib import Path

from merge_wheels import Stamp, merge, stamp_wheel
from support import fatbins, tiny_c
from support.audits import SO, elf, make_wheel, pe
from support.fuzz_targets import TABLE_HEADER
from support.projects import copy_project

# Without it, most of a small library is padding.
_DENSE = ("-Wl,-z,noseparate-code,-z,norelro,--build-id=none", "-Os")
_MINGW = "x86_64-w64-mingw32-gcc-posix"

# What Cython's start-up code does, in a module that is traced in a hundredth of the time.
_SMALL_MODULE = r"""
void *PyModuleDef_Init(void *), *PyImport_ImportModule(char *), *PyModule_GetName(void *);
void *PyObject_GetAttrString(void *, char *), *PyCapsule_New(void *, char *, void *);
void *PyErr_Format(void *, char *, ...), *PyBytes_FromStringAndSize(void *, long);
int PyDict_SetItemString(void *, char *, void *), PyCapsule_IsValid(void *, char *);
char marks[] = "cython_runtime __pyx_ __main__int (int)\0\0f\0gO";
static char *volatile list;
struct { char *name; long size; } type = {"base.m.Shape", 32};
static int take(void *from, char *name, char *signature) {
    if (PyCapsule_IsValid(PyObject_GetAttrString(from, "__pyx_capi__"), signature)) return 0;
    return !PyErr_Format(0, "%.200s.%.200s has wrong signature", from, name, signature);
}
static int start(void *module) {
    void *other = PyImport_ImportModule("other");
    PyBytes_FromStringAndSize(0, 40);
    PyDict_SetItemString(module, "f", PyCapsule_New(start, "int (int)", 0));
    return take(other, "g", "int (int)") || take(other, list + 11, list);
}
static struct { long kind; void *function; } slots[] = {{2, start}, {0}};
static void *definition[13] = {[5] = "m", [9] = slots};
void *PyInit_m(void) { return PyModuleDef_Init(definition); }
"""


def make_seeds(target):
    with tempfile.TemporaryDirectory() as folder:
        return list(_MAKERS[target](Path(folder)))


def _wheels(folder):
    files = {"demo/__init__.py": "import os\n" * 9, "demo/é.txt": ""}
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        yield make_wheel(folder, files, compression=method).read_bytes()
    archive = b"!<arch>\n" + b"k.o/".ljust(48) + b"20".ljust(10) + b"`\n" + elf()[:20]
    binaries = {f"demo/_ext{SO}": elf(), "demo/a.dll": pe("b.dll f"), "demo/libk.a": archive}
    yield make_wheel(folder, binaries, compression=zipfile.ZIP_DEFLATED).read_bytes()
    stamped = []
    for major in (12, 13):
        wheel = make_wheel(folder / str(major), files)
        stamp = Stamp(major, f"{major}.0", f"{major}.0.0", f"{major}.0.0")
        stamped.append(stamp_wheel(wheel, stamp, folder / f"stamped{major}"))
    yield stamped[0].read_bytes()
    yield merge(stamped, folder / "merged").wheel.read_bytes()
    yield _as_zip64(stamped[0])


def _as_zip64(wheel):
    """zipfile writes those records only past its limits."""
    limits = zipfile.ZIP64_LIMIT, zipfile.ZIP_FILECOUNT_LIMIT
    zipfile.ZIP64_LIMIT = zipfile.ZIP_FILECOUNT_LIMIT = 1
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    zipfile.ZIP64_LIMIT, zipfile.ZIP_FILECOUNT_LIMIT = limits
    return copy.getvalue()


def _elf_files(_):
    versioned = "int puts(const char *); int f(void) { return puts(0); }"
    yield tiny_c.compile_library(versioned, *_DENSE, "-Wl,-soname,libk.so.1,-rpath,$ORIGIN:/a")
    yield tiny_c.compile_library(versioned, *_DENSE, "-Wl,--hash-style=sysv,-z,execstack")
    yield tiny_c.compile_library("int n;", *_DENSE, "-nostdlib", "-m32")
    yield tiny_c.compile_library("int n;", *_DENSE, "-nostdlib") + fatbins.fatbin("sm_90")
    yield tiny_c.program("k", "$ORIGIN")


def _dlls(folder):
    yield pe()
    yield pe("KERNEL32.dll a b", "python311.dll PyErr_Clear", exports="f g h")
    if shutil.which(_MINGW):
        yield _compile(folder, _MINGW, "int n; int f(void) { return n; }")


def _fatbins(_):
    yield fatbins.fatbin("sm_80", "sm_90a", "compute_100f") + fatbins.fatbin("sm_75", empty=True)
    yield fatbins.fatbin("sm_80", "compute_80", compression=fatbins.ZSTD)
    yield fatbins.of_entries(fatbins.concatenated("sm_80", "sm_90"), fatbins.entry("sm_90", kind=8))


def _cython_modules(folder):
    table = b"__main__int (int)\0\0long (void)\0f\0g\0h[int]void (char *)\0kO"
    literals = b"".join(b"\xff" + table[at : at + 8] for at in range(0, len(table), 8))
    for packed in (table, zlib.compress(table), bz2.compress(table), literals):
        yield TABLE_HEADER.pack(len(table), 23, 14, 0) + packed
    yield tiny_c.compile_library(_SMALL_MODULE, *_DENSE, "-nostdlib")
    yield tiny_c.compile_library(_SMALL_MODULE, *_DENSE, "-O0", "-nostdlib", "-fno-plt")
    if shutil.which(_MINGW):
        names = {word.strip("*") for word in _SMALL_MODULE.replace("(", " ").split()}
        python = "".join(f"void {name}() {{}}" for name in names if name.startswith("Py"))
        (folder / "python3.dll").write_bytes(_compile(folder, _MINGW, python, "-nostdlib"))
        yield _compile(folder, _MINGW, _SMALL_MODULE, "-xnone", "python3.dll", "-nostdlib")
    project = copy_project(folder / "project", "cython-abi")
    for source in ("base/m.pyx", "user/m.pyx"):
        subprocess.run([sys.executable, "-m", "cython", "-3", source], cwd=project, check=True)
        code = (project / source).with_suffix(".c").read_text()
        yield tiny_c.compile_library(code, f"-I{sysconfig.get_path('include')}", *_DENSE)


def _compile(folder, compiler, source, *flags):
    command = [compiler, "-shared", "-s", "-Os", "-o", "out.dll", "-xc", "-", *flags]
    subprocess.run(command, input=source, text=True, cwd=folder, check=True)
    return (folder / "out.dll").read_bytes()


_MAKERS = {
    "zip": _wheels,
    "elf": _elf_files,
    "pe": _dlls,
    "fatbin": _fatbins,
    "cython": _cython_modules,
}
