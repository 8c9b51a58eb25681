from setuptools import Extension, setup

setup(packages=["data"], ext_modules=[Extension("demo", ["demo.c"])])
