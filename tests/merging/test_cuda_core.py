"""The two builds in the released cuda-core, merged again and run beside the real bindings."""

import subprocess
import sys

import pytest

from merge_wheels import merge, read_manifest
from support.cache import environment
from support.cuda_core import released_wheel, split_pair
from support.merging import Site, refusal

pytestmark = [
    pytest.mark.tier("slow"),
    pytest.mark.skipif(sys.platform != "linux", reason="runs the Linux wheel"),
]

HEADERS = {12: "12.9", 13: "13.5"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return merge(split_pair(), tmp_path_factory.mktemp("out")).wheel


@pytest.fixture(scope="module")
def sites(tmp_path_factory, wheel):
    wheels = {"merged": wheel, "released": released_wheel()}
    return {kind: Site(tmp_path_factory.mktemp(kind)).install(w) for kind, w in wheels.items()}


def run(site, major, *arguments, cwd=None, tool=None):
    needs = f"cuda-bindings=={HEADERS[major]}.*", "cuda-pathfinder", "numpy"
    command = [environment(*needs, *([tool] if tool else [])), *arguments]
    env = site.environment(None)
    return subprocess.run(command, env=env, cwd=cwd, text=True, capture_output=True)


def test_is_little_larger_than_its_inputs(wheel):
    assert wheel.stat().st_size <= 1.1 * sum(path.stat().st_size for path in split_pair())


def test_is_a_quarter_smaller_when_compact(tmp_path):
    wheel = merge(split_pair(), tmp_path, compact=True).wheel
    assert wheel.stat().st_size <= 0.75 * released_wheel().stat().st_size
    assert read_manifest(wheel).floors == {12: "12.9.8", 13: "13.5.0"}


def test_the_release_is_refused_as_merged_already(tmp_path):
    assert "already a merged wheel" in refusal([f"12={released_wheel()}"], tmp_path)


@pytest.mark.parametrize("major", HEADERS)
def test_every_module_imports(sites, major):
    code = (
        "import importlib, pkgutil, cuda.core as core\n"
        "names = [m.name for m in pkgutil.walk_packages(core.__path__, 'cuda.core.')]\n"
        "names.remove('cuda.core._tensor_bridge')  # links to torch\n"
        "assert [importlib.import_module(name).__name__ for name in names] == names\n"
        "print(core.__name__, core._build_info.CUDA_VERSION // 1000, len(names) > 70)"
    )
    done = run(sites["merged"], major, "-c", code)
    assert done.stdout == f"cuda.core {major} True\n", done.stderr


@pytest.mark.parametrize("major", HEADERS)
def test_each_class_exists_once(sites, major):
    code = (
        "import sys, cuda.core\n"
        "files = [getattr(m, '__file__', None) for m in set(sys.modules.values())]\n"
        "files = [file for file in files if file and '/cuda/core' in file]\n"
        "from cuda.core.system import exceptions\n"
        "print(len(files) == len(set(files)), cuda.core.system.exceptions is exceptions)"
    )
    assert run(sites["merged"], major, "-c", code).stdout == "True True\n"
    assert run(sites["released"], major, "-c", code).stdout.startswith("False")


def test_pickles_cross_majors(sites):
    dump = (
        "import pickle, sys, cuda.core as c\n"
        "print(pickle.dumps([c.Device, c.Stream, c.checkpoint.Process], 0).hex())"
    )
    load = "import pickle, sys; print(len(pickle.loads(bytes.fromhex(sys.argv[1]))))"
    pickles = {kind: run(site, 12, "-c", dump).stdout.strip() for kind, site in sites.items()}
    assert b"cu12" in bytes.fromhex(pickles["released"])
    assert b"cu12" not in bytes.fromhex(pickles["merged"])
    assert run(sites["merged"], 13, "-c", load, pickles["merged"]).stdout == "3\n"


def test_mypy_sees_types(sites, tmp_path):
    (tmp_path / "use.py").write_text(
        "from cuda.core import Device\nreveal_type(Device().device_id)"
    )

    def report(kind):
        return run(sites[kind], 13, "-m", "mypy", "use.py", cwd=tmp_path, tool="mypy").stdout

    assert 'int"' in report("merged")
    assert 'int"' not in report("released")


def test_cimport_works(sites, tmp_path):
    (tmp_path / "use.pyx").write_text(
        "from cuda.core._stream cimport Stream\ndef check(x): return isinstance(x, Stream)"
    )

    def cythonize(kind):
        arguments = "-m", "cython", "-3", "--cplus", "--force", "use.pyx"
        return run(sites[kind], 13, *arguments, cwd=tmp_path, tool="cython")

    assert cythonize("merged").stderr.count("Error") == 0
    assert "cuda.core._stream" in (tmp_path / "use.cpp").read_text()
    assert "_stream.pxd' not found" in cythonize("released").stderr
