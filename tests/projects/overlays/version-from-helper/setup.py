import runpy

from setuptools import setup

setup(
    version=runpy.run_path("tools/ver.py")["version"],
    packages=["data"],
    package_data={"data": ["*.fatbin"]},
)
