from Cython.Build import cythonize
from setuptools import Extension, setup

NUMBER = 1000
macros = [("FROM_SETUP", str(NUMBER))]
extension = Extension("*", ["demo/*.pyx"], language="c++", define_macros=macros)
directives = {"language_level": 3, "cdivision": NUMBER % 2 == 0}
setup(packages=["demo"], ext_modules=cythonize([extension], compiler_directives=directives))
