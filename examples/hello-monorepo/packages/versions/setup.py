from setuptools import Extension, setup

headers = Extension("hello_versions.headers", ["hello_versions/headers.pyx"], language="c++")
setup(packages=["hello_versions"], ext_modules=[headers])
