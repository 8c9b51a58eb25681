from importlib.util import find_spec
from pathlib import Path

from setuptools import setup

seen = Path(find_spec("base").origin).read_text()
Path("top.py").write_text(f"from base._sum import value\n\nbuilt_beside = {seen!r}\n")
setup(py_modules=["top"])
