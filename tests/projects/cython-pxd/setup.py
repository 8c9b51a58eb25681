from Cython.Build import cythonize
from setuptools import setup

setup(packages=["demo"], ext_modules=cythonize("demo/*.pyx", cache=True, language_level=3))
