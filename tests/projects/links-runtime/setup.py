from setuptools import Extension, setup

module = Extension("demo.runtime", ["runtime.c"], libraries=["cudart"])
setup(packages=["demo"], ext_modules=[module])
