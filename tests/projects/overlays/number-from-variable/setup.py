import os

from setuptools import Extension, setup

macros = [("NUMBER", os.environ["N"])]
setup(ext_modules=[Extension("demo", ["demo.c"], define_macros=macros)])
