from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(ext_modules=[CppExtension("demo", ["demo.cpp"])], cmdclass={"build_ext": BuildExtension})
