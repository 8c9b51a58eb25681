from setuptools import Extension, setup

setup(ext_modules=[Extension("hello_cuda", ["hello_cuda.pyx"], language="c++")])
