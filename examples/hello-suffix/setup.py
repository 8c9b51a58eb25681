import os

from setuptools import Extension, setup

major = os.environ["CUDA_MAJOR"]
setup(
    name=f"hello-cu{major}",
    version="2.0",
    install_requires=[f"cuda-toolkit[nvrtc]=={major}.*"],
    ext_modules=[Extension("hello", ["hello.c"])],
)
