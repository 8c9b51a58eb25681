"""nvcc is fetched for the packages that run it, and for no others."""

import pytest

from support.projects import write
from wheelweld.config.project import find_project
from wheelweld.sources.components import components_of
from wheelweld.sources.kernels import chooses_torch_architectures

KERNEL = {"src/k.cu": ""}


def package(folder, files):
    write(folder, {"pyproject.toml": "[project]\nname = 'demo'\n", **files})
    return find_project(folder).packages[0]


@pytest.mark.parametrize(
    "files",
    [
        {"CMakeLists.txt": "project(demo LANGUAGES CXX CUDA)"},
        {"CMakeLists.txt": 'PROJECT(\n ${NAME}\n DESCRIPTION "a (small) one"\n LANGUAGES\n CUDA)'},
        {"CMakeLists.txt": "project(demo)", "cmake/gpu.cmake": "enable_language(CUDA)"},
        {"CMakeLists.txt": "list(APPEND languages CUDA)\nproject(demo ${languages})", **KERNEL},
        {"CMakeLists.txt": "cuda_add_library(k k.cpp)"},
        {"meson.build": "project('demo', ['cpp', 'cuda'])"},
        {"meson.build": "project('demo')\nadd_languages('cuda', required: false)"},
        {"setup.py": "from torch.utils.cpp_extension import CUDAExtension"},
        {"setup.py": "if shutil.which('nvcc'): compile_all()", **KERNEL},
        {"setup.py": "run(['nvcc', '-x', 'cu', 'k.cpp'])"},
        {"setup.py": "import helper", "tools/helper.py": "os.environ['NVCC']", **KERNEL},
        {"pyproject.toml": "[build-system]\nrequires = ['nvidia-cuda-nvcc']", **KERNEL},
        {"setup.py": "", "Makefile": "%.o: %.cu\n\t$(NVCC) -c $<"},
    ],
)
def test_these_need_nvcc(tmp_path, files):
    assert "nvcc" in components_of(package(tmp_path, files))


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "setup(package_data={'': ['*.cu']})", **KERNEL},
        {"setup.py": "home = Path(shutil.which('nvcc')).parents[1]", "tests/k.cu": ""},
        {"setup.py": "# unlike CUDAExtension, this needs no nvcc", **KERNEL},
        {"CMakeLists.txt": 'project(demo DESCRIPTION "For CUDA 13" LANGUAGES C)'},
        {"CMakeLists.txt": "project(demo C)\nfind_package(CUDAToolkit)"},
        {"meson.build": "project('demo', 'c')\ndependency('cuda')"},
        {"meson.build": "project('cuda', 'c')"},
        {"setup.py": "", "examples/CMakeLists.txt": "project(example CUDA)"},
        {"setup.py": "", "testing/Makefile": "%.o: %.cu\n\t$(NVCC) -c $<"},
        {"pyproject.toml": "[project]\ndependencies = ['cuda-toolkit[nvcc]']", **KERNEL},
    ],
)
def test_these_do_not(tmp_path, files):
    assert "nvcc" not in components_of(package(tmp_path, files))


@pytest.mark.parametrize(
    ("file", "text", "needed"),
    [
        ("CMakeLists.txt", "target_link_libraries(m CUDA::cudart CUDA::nvrtc)", {"nvrtc"}),
        ("setup.py", "Extension('m', [], libraries=['m', 'nvJitLink'])", {"nvjitlink"}),
        ("meson.build", "dependency('cuda', modules: ['curand'])", {"curand", "crt", "cccl"}),
        ("Makefile", "LDLIBS = -lcuda -lcufile", {"cufile"}),
        ("CMakeLists.txt", "# CUDA::cublas", set()),
        ("setup.py", "setup(keywords=['cublas'], py_modules=['cufft'])", set()),
        ("pyproject.toml", "[project]\n[tool.setuptools]\npy-modules = ['cufft']", set()),
        ("examples/CMakeLists.txt", "link_libraries(CUDA::cublas)", set()),
    ],
)
def test_a_library_that_is_linked_and_never_included(tmp_path, file, text, needed):
    assert components_of(package(tmp_path, {file: text})) == {"cudart", *needed}


def test_a_siblings_kernels_are_compiled_already(tmp_path):
    sibling = package(tmp_path / "a", {"CMakeLists.txt": "project(a CUDA)"})
    assert "nvcc" not in components_of(package(tmp_path / "b", {}), [sibling])


@pytest.mark.parametrize(
    ("line", "chooses"),
    [
        ("os.environ.setdefault('TORCH_CUDA_ARCH_LIST', '9.0')", True),
        ('os.environ["TORCH_CUDA_ARCH_LIST"] = "9.0"', True),
        ('if os.environ["TORCH_CUDA_ARCH_LIST"] == "9.0": pass', False),
    ],
)
def test_a_list_of_its_own_for_torch(tmp_path, line, chooses):
    demo = package(tmp_path, {"setup.py": line})
    assert chooses_torch_architectures(demo, [demo.path / "setup.py"]) == chooses
