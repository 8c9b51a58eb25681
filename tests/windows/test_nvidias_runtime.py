"""NVIDIA's real runtime for Windows, static and shared, on a machine with no driver."""

import shutil
from pathlib import Path

import pytest

from merge_wheels import Stamp, merge, stamp_wheel
from support import weldgpu, wine
from support.cache import environment
from support.wheels import make_wheel
from wheelweld.building.binaries import read_binaries
from wheelweld.building.stamps import toolkit_libraries
from wheelweld.config.platforms import PLATFORMS
from wheelweld.cuda.toolkit import provide_toolkit

pytestmark = pytest.mark.tier("wine")

HERE = Path(__file__).parent
USES_SHARED = """
#include <Python.h>
#include <cuda_runtime_api.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ext", NULL, -1};
PyMODINIT_FUNC PyInit__ext(void) {
    int driver = -1;
    cudaDriverGetVersion(&driver);
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "MAJOR", CUDART_VERSION / 1000);
    return made;
}
"""


def toolkit_of(cuda):
    toolkit = provide_toolkit(cuda, ["crt", "cccl"], platform=PLATFORMS["win-64"])
    return toolkit.root, [f"-I{folder}" for folder in toolkit.include_dirs]


def test_the_tests_of_weldgpu_runtime_pass(tmp_path):
    """CUDA 13's only loads a DLL of the driver. With none, its error strings are NULL."""
    cuda, site = weldgpu.CUDA[-1], tmp_path / "site"
    root, headers = toolkit_of(cuda)
    for package in ("runtime", "libs"):
        shutil.copytree(weldgpu.PACKAGES / package / "src", site, dirs_exist_ok=True)
    cookie = HERE / "security_cookie.c"
    for name, flags in (("_legacy", []), ("_per_thread", ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"])):
        module, translated = site / "weldgpu/runtime" / name, tmp_path / f"{name}.c"
        cython = [environment("cython"), "-m", "cython", "-3", "-o", translated]
        weldgpu.run(*cython, "--module-name", f"weldgpu.runtime.{name}", f"{module}.pyx")
        linked = [translated, cookie, next(root.rglob("cudart_static.lib")), *headers, *flags]
        wine.compile_extension(module.with_name(name + wine.EXTENSION_SUFFIX), *linked)

    python = wine.environment(
        f"cuda-bindings=={cuda.minor_release}.*", f"cuda-toolkit[cudart]=={cuda.toolkit}", "pytest"
    )
    junit = tmp_path / "junit.xml"
    # That one asks the installer's records, and nothing is installed here.
    chosen = ["-m", "not gpu", "-k", "not loaded_or_bundled", "--junitxml", junit]
    variables = {"PYTHONPATH": wine.windows_path(site), "PYTHONDONTWRITEBYTECODE": "1"}
    python.run(*weldgpu.pytest_arguments("runtime", *chosen), env=variables)
    assert "test_with_no_driver_a_call_says_what_is_missing" in weldgpu.passed_in(junit)


def test_a_build_finds_the_shared_runtime_in_nvidias_wheel(tmp_path):
    (tmp_path / "ext.c").write_text(USES_SHARED)
    stamped = []
    for cuda in weldgpu.CUDA:
        folder, (root, headers) = tmp_path / f"cu{cuda.major}", toolkit_of(cuda)
        shared = next(root.rglob(f"cudart64_{cuda.major}.dll"))
        built = wine.compile_extension(folder / "_ext.pyd", tmp_path / "ext.c", shared, *headers)
        files = {"pkg/__init__.py": "", f"pkg/_ext{wine.EXTENSION_SUFFIX}": built.read_bytes()}
        wheel = make_wheel(folder, files, name="pkg", tag=wine.TAG)
        libraries = toolkit_libraries(read_binaries(wheel), cuda.major)
        stamp = Stamp(cuda.major, cuda.minor_release, None, None, libraries=libraries)
        stamped.append(stamp_wheel(wheel, stamp, folder / "stamped"))
    merged = merge(stamped, tmp_path).wheel

    python = wine.new_environment(tmp_path / "env").install(merged)
    which = "-c", "import pkg._ext as e; print(e.MAJOR)"
    assert 'pip install "pkg[cu13]"' in python.run(*which, check=False).stderr
    for cuda in weldgpu.CUDA:
        python.install(f"pkg[cu{cuda.major}] @ {merged.as_uri()}")
        assert python.run(*which).stdout.strip() == str(cuda.major)
    assert "Picks the CUDA 13 build" in python.run("-m", "_wheelweld_pkg").stdout
