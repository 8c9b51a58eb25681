import os
from importlib.util import find_spec

from setuptools import Extension, setup

module = Extension(
    "base._sum",
    ["sum.c"],
    include_dirs=["../../native"],
    define_macros=[("FOR_EVERY_MAJOR", os.environ["FOR_EVERY_MAJOR"])],
    libraries=["madeup", "logger"],
    library_dirs=list(find_spec("logger").submodule_search_locations),
)
setup(packages=["base"], ext_modules=[module])
