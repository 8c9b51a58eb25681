from importlib.util import find_spec

from setuptools import Extension, setup

found = str(int(find_spec("iniconfig") is not None))
setup(ext_modules=[Extension("demo", ["demo.c"], define_macros=[("NUMBER", found)])])
