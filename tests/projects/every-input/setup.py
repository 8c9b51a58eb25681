import glob
import os
import subprocess
from pathlib import Path

from setuptools import Extension, setup

NUMBER = 1000
outside = Path(os.environ["OUTSIDE"])
number = NUMBER + int((outside / "number").read_text())
if (outside / "generator").exists():
    number += int(subprocess.check_output([outside / "generator"]))

header = "demo/precompiled.h"
subprocess.check_call(["g++", "-fPIC", "-O0", "-x", "c++-header", header, "-o", f"{header}.gch"])
options = {
    "language": "c++",
    "define_macros": [("FROM_SETUP", str(number))],
    "include_dirs": ["defaults/include"],
    "extra_compile_args": ["-include", header, "-isystem", str(outside / "current-headers")],
}
extensions = [Extension("demo.plain", ["demo/plain.cpp"], **options)]
if glob.glob("demo/*.pyx"):
    from Cython.Build import cythonize

    directives = {"language_level": 3, "cdivision": NUMBER % 2 == 0}
    extension = Extension("*", ["demo/*.pyx"], **options)
    extensions += cythonize([extension], compiler_directives=directives)
setup(packages=["demo"], ext_modules=extensions)
