import subprocess
import sys
import sysconfig

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class Make(build_ext):
    def build_extension(self, extension):
        python = [f"PYTHON={sys.executable}", f"INCLUDE={sysconfig.get_path('include')}"]
        subprocess.run(["make", *python], check=True)
        self.mkpath(self.build_lib)
        self.copy_file("demo.so", self.get_ext_fullpath("demo"))


setup(ext_modules=[Extension("demo", [])], cmdclass={"build_ext": Make}, py_modules=[])
