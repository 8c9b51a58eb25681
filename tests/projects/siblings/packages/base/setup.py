from Cython.Build import cythonize
from setuptools import setup

setup(packages=["base"], package_data={"": ["*.pxd"]}, ext_modules=cythonize("base/*.pyx"))
