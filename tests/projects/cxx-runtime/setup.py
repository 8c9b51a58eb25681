from setuptools import Extension, setup

flags = {"extra_compile_args": ["-std=c++20", "-O0", "-fopenmp"], "extra_link_args": ["-fopenmp"]}
setup(ext_modules=[Extension("demo", ["demo.cpp"], **flags)])
