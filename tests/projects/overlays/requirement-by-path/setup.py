import helper
from setuptools import Extension, setup

setup(ext_modules=[Extension("demo", ["demo.c"], define_macros=[("NUMBER", helper.NUMBER)])])
