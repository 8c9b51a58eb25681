from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="hello-torch",
    version="0.1.0",
    packages=["hello_torch"],
    ext_modules=[CUDAExtension("hello_torch._ops", ["ops.cpp", "square.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
