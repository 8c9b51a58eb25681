import os

import setuptools

for variable, name in (("INCLUDE", "cuda.h"), ("LIB", "cudart_static.lib")):
    assert os.path.isfile(os.path.join(os.environ[variable].split(";")[0], name))
setuptools.setup(py_modules=[])
