import base.cuda
from Cython.Build import cythonize
from setuptools import setup

setup(
    packages=["app"],
    package_data={"": ["*.pxd"]},
    ext_modules=cythonize("app/*.pyx", compile_time_env={"AT_BUILD": base.cuda.MAJOR}),
)
