"""Python files that differ by major stand in for binaries."""

import os
from pathlib import Path

from setuptools import setup

major = int(os.environ["WHEELWELD_BUILD_CUDA_MAJOR"])
Path("words/built.py").write_text(f"MAJOR = {major}\n")
Path("tables/major.txt").write_text(f"{major}\n")
Path("words/newer.py").write_text("")
if major < 13:
    Path("words/newer.py").unlink()
setup(packages=["words", "tables"], package_data={"tables": ["*.txt"]})
