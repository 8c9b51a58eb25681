import os
import subprocess
import sys
from glob import glob

from setuptools import Extension, setup

folders = [".", "deps", "../common", "../vendor"]
subprocess.run([sys.executable, "generate.py", "generated.h"], check=True)
sources = [source for folder in folders for source in glob(f"{folder}/*.c")]
demo = Extension("demo", sources, include_dirs=[*folders, os.environ["OUTSIDE"]])
setup(ext_modules=[demo], py_modules=[])
