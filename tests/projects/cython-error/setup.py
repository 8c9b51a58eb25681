from Cython.Build import cythonize

cythonize("bad.pyx", language_level=3)
