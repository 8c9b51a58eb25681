from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildAgainstSibling(build_ext):
    def build_extension(self, extension):
        from demo import base
        from demo.base import _built

        extension.include_dirs += base.__path__
        extension.define_macros.append(("SIBLING_CUDA_VERSION", str(_built.CUDA_VERSION)))
        super().build_extension(extension)


setup(
    ext_modules=[Extension("demo.top._built", ["demo/top/_built.c"])],
    cmdclass={"build_ext": BuildAgainstSibling},
)
