from setuptools import Extension, setup

setup(ext_modules=[Extension("single", ["single.pyx"])])
