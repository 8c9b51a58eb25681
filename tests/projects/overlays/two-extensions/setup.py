import json
import os

from setuptools import Extension, setup

second = Extension("second", os.environ["SECOND_SOURCES"].split())
setup(
    ext_modules=[Extension("demo", ["demo.c"]), second], options=json.loads(os.environ["OPTIONS"])
)
