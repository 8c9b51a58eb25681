from setuptools import Extension, setup

setup(version="1.0", ext_modules=[Extension("native.built", ["built.c"])])
