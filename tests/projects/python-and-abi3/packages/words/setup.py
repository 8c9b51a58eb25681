import os
import pathlib

import setuptools

major = os.environ["WHEELWELD_BUILD_CUDA_MAJOR"]
pathlib.Path("words.py").write_text(f"MAJOR = {major}")
setuptools.setup(py_modules=["words"])
