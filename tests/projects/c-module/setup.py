from setuptools import Extension, setup

setup(ext_modules=[Extension("demo", ["demo.c"])])
