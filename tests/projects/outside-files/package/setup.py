from pathlib import Path

from setuptools import Extension, setup

top = Path(__file__).resolve().parent.parent
macros = [("C", (top / "c.txt").read_text().strip())]
sources = ["demo.c", "../common code/a.c"]
setup(ext_modules=[Extension("demo", sources, define_macros=macros)])
