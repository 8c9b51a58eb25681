import os

from Cython.Build import cythonize
from setuptools import setup

major = int(os.environ["WHEELWELD_BUILD_CUDA_MAJOR"])
setup(py_modules=[], ext_modules=cythonize("probe.pyx", compile_time_env={"MAJOR": major}))
