"""weldgpu.core and weldgpu.libs in a Windows Python, beside real Windows wheels."""

import re
import shutil

import pytest

from support import weldgpu, wine
from support.cache import environment
from wheelweld.config.platforms import PLATFORMS
from wheelweld.cuda.toolkit import provide_toolkit

pytestmark = pytest.mark.tier("wine")

CUDA = weldgpu.CUDA[-1]
FIND_CUPTI = """
import cuda.pathfinder
from weldgpu import libs
from weldgpu.libs import _process

try:
    cuda.pathfinder.load_nvidia_dynamic_lib("cupti")
except cuda.pathfinder.DynamicLibNotFoundError:
    print("unlisted")
print(libs.find("cupti").name)
print(hasattr(libs.load("cupti"), "cuptiGetVersion"))
print([file for file in _process.loaded_files() if "cupti" in file.name] == [libs.find("cupti")])
"""


@pytest.fixture(scope="module")
def python():
    bindings = f"cuda-bindings=={CUDA.minor_release}.*"
    tools = ["numpy", "psutil", "pytest"]
    return wine.environment(bindings, "torch==2.14.1", *weldgpu.RENAMED_CUPTI, *tools)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for package in ("core", "libs"):
        shutil.copytree(weldgpu.PACKAGES / package / "src", site, dirs_exist_ok=True)
    return site


def variables(site):
    return {
        "PYTHONPATH": wine.windows_path(site),
        "PYTHONDONTWRITEBYTECODE": "1",
        "KMP_AFFINITY": "disabled",  # torch's OpenMP would ask Wine about NUMA nodes, and abort
    }


def test_the_renamed_cupti_is_found_and_loaded_once(python, site):
    said = python.run("-c", FIND_CUPTI, env=variables(site)).stdout
    assert said.split() == ["unlisted", "cupti64_2026.1.2.dll", "True", "True"]


def test_the_tests_of_libs_pass(python, site):
    arguments = weldgpu.pytest_arguments("libs", "-m", "not toolkit_wheels")
    assert "skipped" not in python.run(*arguments, env=variables(site)).stdout


def test_the_bridge_works_with_cpu_only_torch(tmp_path, python, site):
    headers = provide_toolkit(CUDA, (), platform=PLATFORMS["win-64"]).root / "include"
    major = f"BINDINGS_MAJOR={CUDA.major}"
    for name in ("_driver", "_view"):
        module, translated = site / "weldgpu/core" / name, tmp_path / f"{name}.cpp"
        cython = [environment("cython"), "-m", "cython", "-3", "--cplus", "-E", major]
        cython += ["-I", site, "-I", python.site_packages, "--module-name", f"weldgpu.core.{name}"]
        weldgpu.run(*cython, "-o", translated, f"{module}.pyx")
        extension = module.with_name(name + wine.EXTENSION_SUFFIX)
        wine.compile_extension(extension, translated, f"-D{major}", f"-I{headers}", cxx=True)

    junit = tmp_path / "junit.xml"
    # A million calls and a second import of torch test nothing of Windows, and are slow here.
    chosen = ["-m", "not gpu and not numba", "-k", "not (million or imported_after)"]
    arguments = weldgpu.pytest_arguments("core", *chosen, "--junitxml", junit)
    python.run(*arguments, env=variables(site), timeout=300)
    passed = " ".join(weldgpu.passed_in(junit))
    for test in ("test_layouts", "test_what_has_no_plain_memory_is_refused"):
        assert set(re.findall(rf"{test}\[(\w+)", passed)) == {"exchange", "shim", "dlpack"}
