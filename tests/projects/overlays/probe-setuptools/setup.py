import os

from setuptools import Extension, setup

assert os.path.exists(os.environ["CUDA_PATH"] + "/include/cuda.h")
names = ["probe"] + ["only13"] * (os.environ["WHEELWELD_BUILD_CUDA_MAJOR"] == "13")
setup(py_modules=[], ext_modules=[Extension(name, [name + ".c"]) for name in names])
