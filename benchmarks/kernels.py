"""The generated package of kernels that builds are timed on, and the plain way to build it."""

import os
import shutil
from pathlib import Path

from generated import Call

from wheelweld.config.versions import Cuda
from wheelweld.cuda.toolkit import provide_toolkit
from wheelweld.cuda.variables import toolkit_variables
from wheelweld.environments.pythons import Python
from wheelweld.environments.virtual import Environment

SAMPLES = Path(__file__).parents[1] / "tests/projects"
KERNEL = """\
#undef __CUDA_NO_HALF_CONVERSIONS__  // which torch defines
#include <cuda_fp16.h>

template <class T, int N> __global__ void stencil{index}(const T *in, T *out, int size) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = {revision};
#pragma unroll
    for (int j = 0; j < N; j++) sum += i + j < size ? sinf(float(in[i + j])) : 0;
    if (i < size) out[i] = T(sum);
}}

void launch{index}(const void *in, void *out, int size) {{
{launches}
}}
"""
LAUNCH = "    stencil{index}<{type}, {n}><<<size, 256>>>((const {type} *)in, ({type} *)out, size);"
HOST_CODE = """\
#include <algorithm>
#include <map>
#include <memory>
#include <sstream>
#include <vector>
#include <cuda_runtime.h>

std::string describe_devices() {{
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess) throw std::runtime_error("error {revision}");
    std::map<std::string, std::vector<size_t>> sizes;
    for (int device = 0; device < count; device++) {{
        auto properties = std::make_unique<cudaDeviceProp>();
        cudaGetDeviceProperties(properties.get(), device);
        sizes[properties->name].push_back(properties->totalGlobalMem);
    }}
    std::ostringstream text;
    for (auto &model : sizes) {{
        std::sort(model.second.begin(), model.second.end());
        for (size_t size : model.second) text << model.first << ": " << size << std::endl;
    }}
    return text.str();
}}
"""
TORCH_SETUP = """\
from glob import glob
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

sources = ["demo.cpp", *sorted(glob("k*.cu"))]
setup(ext_modules=[CUDAExtension("demo", sources)], cmdclass={"build_ext": BuildExtension})
"""
REQUIREMENTS = {
    "CMake": ["scikit-build-core", "cmake", "ninja"],
    "Meson": ["meson-python", "ninja"],
    "torch": ["setuptools", "torch", "ninja"],
}


def generate_kernels(project: Path, backend: str, files: int, widths: int) -> Path:
    """Each file has two kernels for each of `widths`."""
    names = [f"k{index}.cu" for index in range(files)]
    if backend == "torch":
        shutil.copytree(SAMPLES / "torch-extension", project)
        (project / "setup.py").write_text(TORCH_SETUP)
        _replace(project / "pyproject.toml", '"setuptools",', '"setuptools", "ninja",')
    else:
        shutil.copytree(SAMPLES / "kernel", project, ignore=shutil.ignore_patterns("setup.py"))
        shutil.copytree(SAMPLES / f"overlays/kernel-{backend.lower()}", project, dirs_exist_ok=True)
    if backend == "CMake":
        _replace(project / "CMakeLists.txt", "kernel.cu", " ".join(["kernel.cu", *names]))
    if backend == "Meson":
        _replace(project / "meson.build", "kernel.cu", "', '".join(["kernel.cu", *names]))
    for index in range(files):
        write_kernel(project, index, widths, revision=0)
    return project


def write_kernel(project: Path, index: int, widths: int, revision: int) -> None:
    kinds = [(kind, n + 1) for kind in ("float", "__half") for n in range(widths)]
    launches = "\n".join(LAUNCH.format(index=index, type=kind, n=n) for kind, n in kinds)
    text = KERNEL.format(index=index, revision=revision, launches=launches)
    (project / f"k{index}.cu").write_text(text)


def add_host_code(project: Path, backend: str) -> None:
    """A small C++ file, for CMake or Meson."""
    if backend == "CMake":
        _replace(project / "CMakeLists.txt", "LANGUAGES C ", "LANGUAGES C CXX ")
        _replace(project / "CMakeLists.txt", "demo.c ", "demo.c host.cpp ")
    else:
        _replace(project / "meson.build", "'demo.c', ", "'demo.c', 'host.cpp', ")
    write_host_code(project, revision=0)


def write_host_code(project: Path, revision: int) -> None:
    (project / "host.cpp").write_text(HOST_CODE.format(revision=revision))


def plain_build(tree: Path, backend: str, cuda: Cuda, python: Python) -> Call:
    """A build for sm_80 that keeps its folder, with the requirements and the toolkit at hand."""
    toolkit = toolkit_variables(provide_toolkit(cuda, ["nvcc"]), windows=False)
    environment = Environment.create(tree.with_name(f"{tree.name}-env"), python)
    requirements = ["build", *REQUIREMENTS[backend]]
    environment.install(requirements, purpose="install the build tools")
    variables = {name: os.pathsep.join(paths) for name, paths in toolkit.search_paths.items()}
    variables |= toolkit.values | {"CUDAARCHS": "80-real", "TORCH_CUDA_ARCH_LIST": "8.0"}
    variables["WHEELWELD_NVCC_ARCHITECTURES"] = "-gencode=arch=compute_80,code=sm_80"
    variables["PATH"] = os.pathsep.join(
        [str(environment.scripts), variables["PATH"], os.environ["PATH"]]
    )
    if backend == "torch":
        return Call([environment.python, "setup.py", "build_ext", "--inplace"], tree, variables)
    return Call([environment.python, "-m", "build", "-wnx", "-Cbuild-dir=build"], tree, variables)


def _replace(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(old, new))
