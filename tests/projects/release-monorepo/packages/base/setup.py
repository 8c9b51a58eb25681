import os
from importlib.metadata import version

from setuptools import Extension, setup

facts = {
    "BINDINGS": version("cuda-bindings"),
    "TOOLKIT": os.environ["CUDA_PATH"],
    "TOOLKIT_IN_OWN_SETTING": os.environ.get("DEMO_TOOLKIT", ""),
}
macros = [(name, f'"{value}"') for name, value in facts.items()]
sources = ["demo/base/_built.c"]
setup(
    ext_modules=[Extension("demo.base._built", sources, define_macros=macros, libraries=["answer"])]
)
