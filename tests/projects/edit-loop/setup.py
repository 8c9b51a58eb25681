from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

macros = [("FROM_SETUP", Path("demo/read_by_setup.txt").read_text().strip())]
extension = Extension("*", ["demo/*.pyx"], language="c++", define_macros=macros)
setup(
    packages=["demo"],
    package_data={"demo": ["*.txt"]},
    ext_modules=cythonize([extension], language_level=3),
)
