from Cython.Build import cythonize
from setuptools import setup

setup(package_dir={"": "src"}, packages=["demo"], ext_modules=cythonize("src/demo/*.pyx"))
