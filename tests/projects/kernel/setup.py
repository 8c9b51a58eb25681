import os
import subprocess

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class WithKernel(build_ext):
    def run(self):
        nvcc = os.path.join(os.environ["CUDA_HOME"], "bin", "nvcc")
        flags = os.environ.get("KERNEL_FLAGS", "").split()
        subprocess.check_call([nvcc, "-c", "kernel.cu", "-Xcompiler=-fPIC", *flags])
        super().run()


libraries = ["cudart_static", "stdc++", "rt"]
demo = Extension("demo", ["demo.c"], extra_objects=["kernel.o"], libraries=libraries)
setup(ext_modules=[demo], cmdclass={"build_ext": WithKernel})
