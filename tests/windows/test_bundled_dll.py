"""Cross-compile, repair, merge, check, and import beside the real Windows cuda-bindings."""

import json
import subprocess
import zipfile

import pytest

from merge_wheels import Stamp, merge, stamp_wheel
from support import wine
from support.audits import findings, make_wheel
from support.cache import environment
from wheelweld.building.repair import repair_wheel
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.versions import Versions
from wheelweld.cuda.toolkit import provide_toolkit

pytestmark = pytest.mark.tier("wine")

CUDAS = Versions().cuda
EXTENSION = f"acme/gpu/_ext{wine.EXTENSION_SUFFIX}"

HELPER = """
#include <cuda.h>
__declspec(dllexport) int helper_version(void) { return CUDA_VERSION; }
"""
MODULE = """
from cuda.bindings cimport cydriver

cdef extern from *:
    '''extern "C" int helper_version(void);'''
    int helper_version()

def versions():
    return cydriver.CUDA_VERSION, helper_version()

def driver_version():
    cdef int version
    cydriver.cuDriverGetVersion(&version)
    return version
"""
PROBE = """
import json, importlib.resources
from cuda import bindings
from acme.gpu import _ext
data = importlib.resources.files("acme.gpu").joinpath("data.txt").read_text()
print(json.dumps([bindings.__version__, _ext.__name__, _ext.versions(), data]))
"""


def with_bindings(cuda):
    return wine.environment(f"cuda-bindings=={cuda.minor_release}.*")


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """For each major, a folder with helper.dll and the extension that links it."""
    folders = {}
    for cuda in CUDAS:
        site_packages = with_bindings(cuda).site_packages
        folder = folders[cuda] = tmp_path_factory.mktemp(f"cu{cuda.major}")
        toolkit = provide_toolkit(cuda, ["crt", "profiler"], platform=PLATFORMS["win-64"])
        headers = [f"-I{path}" for path in toolkit.include_dirs]
        (folder / "helper.c").write_text(HELPER)
        (folder / "_ext.pyx").write_text(MODULE)
        cython = [environment("cython"), "-m", "cython", "--cplus", "-I", site_packages]
        subprocess.run([*cython, "--module-name=acme.gpu._ext", folder / "_ext.pyx"], check=True)
        helper = wine.compile_dll(folder / "helper.dll", folder / "helper.c", *headers)
        wine.compile_extension(folder / "_ext.pyd", folder / "_ext.cpp", helper, *headers, cxx=True)
    return folders


def unrepaired(folder, build, data="same"):
    files = {
        "acme/gpu/__init__.py": "",
        "acme/gpu/data.txt": data,
        EXTENSION: (build / "_ext.pyd").read_bytes(),
    }
    return make_wheel(folder, files, name="acme-gpu", tag=wine.TAG)


@pytest.fixture(scope="module", params=["modules in place", "whole package"])
def welded(request, builds, tmp_path_factory):
    """The merged wheel, the folder that it is installed in, and each major's data."""
    folder = tmp_path_factory.mktemp("welded")
    data = {c: f"of {c.major}" if request.param == "whole package" else "same" for c in CUDAS}
    stamped = []
    for cuda, build in builds.items():
        here = folder / f"cu{cuda.major}"
        wheel = unrepaired(here, build, data[cuda])
        repaired = repair_wheel(wheel, here / "repaired", library_dirs=[build])
        stamp = Stamp(cuda.major, cuda.minor_release, cuda.bindings_floor, cuda.bindings_floor)
        stamped.append(stamp_wheel(repaired, stamp, here / "stamped"))
    wheel = merge(stamped, folder).wheel
    return wheel, wine.WindowsPython(folder).install("--no-deps", wheel).site_packages, data


def test_the_merged_wheel_has_a_dll_for_each_major_and_passes_the_check(welded):
    wheel, _, _ = welded
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert len([name for name in names if name.startswith("acme_gpu.libs/helper-")]) == len(CUDAS)
    assert "acme/__init__.py" not in names
    assert findings(wheel) == []


@pytest.mark.parametrize("cuda", CUDAS, ids=lambda cuda: f"cu{cuda.major}")
def test_each_major_gets_its_own_extension_dll_and_data(welded, cuda):
    _, installed, data = welded
    done = with_bindings(cuda).run("-c", PROBE, env={"PYTHONPATH": wine.windows_path(installed)})
    bindings, name, versions, text = json.loads(done.stdout)
    major, minor = map(int, cuda.minor_release.split("."))
    assert bindings.startswith(f"{major}.{minor}.")
    assert (name, versions, text) == ("acme.gpu._ext", [major * 1000 + minor * 10] * 2, data[cuda])


def test_what_the_check_says_of_an_unrepaired_wheel_is_what_the_loader_does(builds, tmp_path):
    cuda = CUDAS[-1]
    wheel = unrepaired(tmp_path, builds[cuda])
    assert findings(wheel) == [("missing-library", EXTENSION)]

    installed = wine.WindowsPython(tmp_path).install("--no-deps", wheel).site_packages
    env = {"PYTHONPATH": wine.windows_path(installed)}
    assert "DLL load failed" in with_bindings(cuda).run("-c", PROBE, env=env, check=False).stderr


@pytest.mark.parametrize(("dll", "loads"), [(b"python311.dll", True), (b"python312.dll", False)])
def test_a_module_that_links_another_python(builds, tmp_path, dll, loads):
    build = builds[cuda := CUDAS[-1]]
    files = {
        "acme/gpu/__init__.py": "",
        "acme/gpu/helper.dll": (build / "helper.dll").read_bytes(),
        EXTENSION: (build / "_ext.pyd").read_bytes().replace(b"python311.dll", dll),
    }
    wheel = make_wheel(tmp_path, files, name="acme-gpu", tag=wine.TAG)
    assert findings(wheel) == ([] if loads else [("bad-binary", EXTENSION)])

    env = {"PYTHONPATH": wine.windows_path(wheel.parent / "site")}
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    done = with_bindings(cuda).run("-c", "import acme.gpu._ext", env=env, check=False)
    assert (done.returncode == 0) == loads
