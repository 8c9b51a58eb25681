import os
import sysconfig

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class ThroughShell(build_ext):
    def build_extension(self, extension):
        output, headers = self.get_ext_fullpath(extension.name), sysconfig.get_path("include")
        os.makedirs(os.path.dirname(output), exist_ok=True)
        assert os.system(f"$SHELL_CC -shared -fPIC -I{headers} demo.c -o {output}") == 0


setup(ext_modules=[Extension("demo", ["demo.c"])], cmdclass={"build_ext": ThroughShell})
