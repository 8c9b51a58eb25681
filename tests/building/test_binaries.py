"""A wheel is judged by the binaries that it holds, however they got there."""

import dataclasses
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from support.fatbins import fatbin
from support.projects import edit, static_library, write
from support.tiny_c import SUFFIX, compile_library, library, needs_compiler, program
from support.wheels import contents, make_sdist, make_wheel
from wheelweld.building import binaries, binary_guards
from wheelweld.building.binaries import cached_binaries, read_binaries
from wheelweld.building.builder import BuildRequest, ToolsUsed
from wheelweld.building.distributions import read_distribution
from wheelweld.building.platform_tags import tagged_for_platform
from wheelweld.building.spec import NO_CACHE, BuildSpec, CachePolicy
from wheelweld.config.architectures import Architecture
from wheelweld.config.platforms import PLATFORMS, host_platform
from wheelweld.config.project import find_project
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda
from wheelweld.cuda.kernels import Kernels
from wheelweld.cuda.toolkit import provide_toolkit
from wheelweld.errors import WheelweldError
from wheelweld.releasing.record import Entry
from wheelweld.releasing.verification import set_faults

pytestmark = needs_compiler

PYTHON = "{}.{}".format(*sys.version_info)
HERE = f"linux_{host_platform().machine}"
SM_80, SM_90, PTX_90 = Architecture((8, 0)), Architecture((9, 0)), Architecture((9, 0), ptx=True)


def needing(name, tmp_path):
    """A real shared library that links the one with this soname."""
    # A build is remembered by its arguments, and pytest gives a folder's name out again.
    write(tmp_path, {f"{name}.so": library("n", 0, f"-Wl,-soname,{name}", soname=False)})
    source = "int n_value(void); int work(void) { return n_value(); }"
    return compile_library(source, "-xnone", str(tmp_path / f"{name}.so"))


def windows_binary(dll="kernel32.dll"):
    """The headers and the import table of a PE file for x86-64."""
    optional = struct.pack("<H118xL116x", 0x20B, 512)
    head = b"MZ" + struct.pack("<58xL4sHH12xH2x", 64, b"PE\0\0", 0x8664, 1, len(optional))
    head += optional + struct.pack("<12xLLL16x", 512, 512, 512)
    return head.ljust(512, b"\0") + struct.pack("<12xL24x", 552) + dll.encode().ljust(472, b"\0")


def for_machine(number):
    elf = library("n", 0)
    return elf[:18] + struct.pack("<H", number) + elf[20:]


@pytest.fixture
def package_with(tmp_path):
    def package(settings=""):
        files = {"pyproject.toml": f"[project]\nname = 'demo'\n[tool.wheelweld]\n{settings}"}
        return find_project(write(tmp_path / "demo", files)).packages[0]

    return package


@pytest.fixture
def tagged(tmp_path, package_with):
    def tag(files, platform=None):
        spec = BuildSpec(package_with(), None, PYTHON, platform)
        return tagged_for_platform(spec, make_wheel(tmp_path, files), tmp_path / "out", NO_CACHE)

    return tag


@pytest.fixture
def judged(tmp_path, package_with):
    """The warnings for a wheel of `files`, as the build of `major`, or else as a single build."""

    def judge(files, major=None, settings="", architectures=(), dev=()):
        package, found = package_with(settings), read_binaries(make_wheel(tmp_path, files))
        cudas = {m: Cuda(m, f"{m}.5", architectures=architectures) for m in (12, 13)}
        if major is None:
            served = package.majors_among(cudas.values())
            return binary_guards.inspect_single_build(package, found, served)
        spec, kernels = BuildSpec(package, cudas[major].variant, PYTHON), Kernels(dev)
        unused = dict.fromkeys(field.name for field in dataclasses.fields(BuildRequest))
        given = {"spec": spec, "cuda": cudas[major], "kernels": kernels, "dev": bool(dev)}
        request = BuildRequest(**unused | given)
        return binary_guards.inspect_variant(request, found)

    return judge


@pytest.mark.parametrize("path", ["demo/blob", "@DATA@/scripts/tool", "@DATA@/purelib/demo/blob"])
@pytest.mark.parametrize("kind", ["shared", "program", "static"])
def test_a_binary_of_any_name_gets_the_wheel_its_platforms_tag(tagged, tmp_path, path, kind):
    if kind == "static":
        static_library(tmp_path, 1)
        binary = (tmp_path / "libn.a").read_bytes()
    else:
        binary = library("n", 0) if kind == "shared" else program("n", None)
    wheel = tagged({"demo/__init__.py": "", path: binary})
    assert wheel.name == f"demo-1.0-py3-none-{HERE}.whl"
    members = contents(wheel)
    lines = set(members["demo-1.0.dist-info/WHEEL"].decode().splitlines())
    assert {"Root-Is-Purelib: false", f"Tag: py3-none-{HERE}"} <= lines
    assert not {"Root-Is-Purelib: true", "Tag: py3-none-any"} & lines
    assert members["demo-1.0.data/scripts/tool" if "tool" in path else "demo/blob"] == binary
    subprocess.run([sys.executable, "-m", "wheel", "unpack", wheel], cwd=tmp_path, check=True)


def test_a_module_for_one_python_gets_that_pythons_tag(tagged):
    abi = "cp" + PYTHON.replace(".", "")
    assert tagged({f"m{SUFFIX}": library("n", 0)}).name == f"demo-1.0-{abi}-{abi}-{HERE}.whl"


def test_binaries_for_another_system_or_a_gpu_are_data(tagged):
    files = {
        "demo/launcher.exe": windows_binary(),
        "demo/k.cubin": for_machine(190),
        "demo/firmware.so": for_machine(40),
        "demo/k.fatbin": fatbin("sm_90"),
        "demo/notes.so": "MZ is how this text begins",
        "demo/cut.so": b"\x7fELF",
        "demo/x.deb": b"!<arch>\n" + b"debian-binary".ljust(48) + b"4".ljust(10) + b"`\n2.0\n",
    }
    assert tagged(files).name == "demo-1.0-py3-none-any.whl"
    assert tagged(files, PLATFORMS["win-64"]).name == "demo-1.0-py3-none-win_amd64.whl"


@pytest.mark.parametrize("has_launcher", [True, False])
def test_a_release_has_a_pure_wheel_beside_that_of_its_binarys_platform(
    package_with, tmp_path, has_launcher
):
    project = find_project(package_with().path)
    files = {"demo/launcher.exe": windows_binary() if has_launcher else "text"}
    wheels = [make_wheel(tmp_path, files, tag=f"py3-none-{tag}") for tag in ("any", "win_amd64")]
    targets = [Target(platform, PYTHON) for platform in PLATFORMS.values()]
    # With the launcher, the build on Windows is the one that does not come out pure.
    pure_on = {t.label for t in targets if not (has_launcher and t.platform.os == "windows")}
    entry = Entry("", None, pure_on=frozenset(pure_on))
    found = {read_distribution(path): entry for path in (make_sdist(tmp_path), *wheels)}
    faults = [fault.cause.partition(" are ")[2] for fault in set_faults(project, found, targets)]
    assert faults == ([] if has_launcher else ["for the same platform and Python"])


@pytest.mark.parametrize(
    ("name", "own", "other"),
    [("libnvrtc.so.12", 12, 13), ("libcufft.so.12", 13, 12), ("cudart64_12.dll", 12, 13)],
)
def test_a_library_of_another_major_is_refused(judged, tmp_path, name, own, other):
    files = {"demo/blob": windows_binary(name) if "dll" in name else needing(name, tmp_path)}
    assert judged(files, own) == []
    with pytest.raises(WheelweldError, match=f"demo/blob, which needs {name}, of CUDA {own}"):
        judged(files, other)
    assert judged(files, other, "waive = { wrong-major = 'it is only shipped' }") == []


def test_a_library_that_both_majors_ship_suits_both(judged, tmp_path):
    files = {"demo/x.so": needing("libcusparse.so.12", tmp_path)}
    assert judged(files, 12) == judged(files, 13) == judged(files) == []


def test_a_file_for_each_major_is_accepted_unless_the_wrong_one_is_linked(judged, tmp_path):
    files = {
        f"demo/libx_cu{m}.so": needing(f"libcudart.so.{m}", tmp_path / str(m)) for m in (12, 13)
    }
    assert judged(files, 12) == judged(files, 13) == judged(files) == []
    with pytest.raises(WheelweldError, match=r"libx_cu12\.so, which needs libcudart\.so\.12"):
        judged(files | {"demo/m.so": needing("libx_cu12.so", tmp_path / "m")}, 13)
    with pytest.raises(WheelweldError, match=r"demo/other\.so"):
        judged(files | {"demo/other.so": files["demo/libx_cu12.so"]}, 13)


def test_a_package_that_is_built_once_must_suit_every_major_that_it_serves(judged, tmp_path):
    files = {"demo/x.so": needing("libcudart.so.12", tmp_path)}
    with pytest.raises(WheelweldError, match="is built once, for CUDA 13 too"):
        judged(files)
    assert judged(files, settings="cuda-majors = [12]") == []
    (warning,) = judged(files, settings="per-major = false")
    assert "libcudart.so.12" in warning


def test_kernels_from_another_majors_nvcc(judged):
    of_12, of_13 = fatbin("compute_80", ptx_version=(8, 8)), fatbin("sm_80")
    host = library("n", 0)
    for kernels, other in ((of_12, 13), (of_13, 12)):
        with pytest.raises(WheelweldError, match="has kernels from the nvcc of CUDA"):
            judged({"m.so": host + kernels}, other)
    # A driver runs what an older toolkit made.
    assert judged({"k.fatbin": of_12}, 13) == judged({"m.so": host + of_12}) == []
    assert judged({"k.fatbin": of_13}) == []
    with pytest.raises(WheelweldError, match=r"k\.fatbin"):
        judged({"k.fatbin": of_13}, 12)


def test_each_fatbin_is_held_to_the_listed_architectures(judged):
    listed, host = (SM_80, SM_90, PTX_90), library("n", 0)
    whole = fatbin("sm_80", "sm_90a", "compute_90") + fatbin("sm_75", empty=True)
    assert judged({"m.so": host + whole}, 13, architectures=listed) == []
    files = {"m.so": host + whole + fatbin("sm_80", "compute_80")}
    (warning,) = judged(files, 13, architectures=listed)
    assert "m.so are for sm_80, compute_80, and leave out sm_90, compute_90," in warning
    assert judged(files, 13) == judged(files, 13, architectures=listed, dev=(SM_80,)) == []


def test_a_large_binary_is_read_in_little_memory_and_across_chunks(tmp_path):
    start = library("n", 0).ljust(2**26 - 4, b"\0")  # the magic lies across a chunk's end
    wheel = make_wheel(tmp_path, {"m.so": start + fatbin("sm_90")}, compression=zipfile.ZIP_STORED)
    tracemalloc.start()
    found = read_binaries(wheel)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found["m.so"].fatbins == [["sm_90"]]
    assert peak < 2**24


def test_only_changed_members_are_read_again(tmp_path, monkeypatch, package_with):
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    spec, read, real = BuildSpec(package_with(), None, PYTHON), [], binaries._read_member
    files = {"a.so": needing("libcudart.so.12", tmp_path) + fatbin("sm_90"), "b.so": "text"}
    cached_binaries(spec, make_wheel(tmp_path, files), CachePolicy())
    wheel = make_wheel(tmp_path, files | {"b.so": library("n", 0)})
    expected = read_binaries(wheel)
    monkeypatch.setattr(binaries, "_read_member", lambda m: read.append(m.name) or real(m))
    assert cached_binaries(spec, wheel, CachePolicy()) == expected
    assert read == ["b.so", "demo-1.0.dist-info/RECORD"]


def test_a_ready_made_binary_is_refused_again_once_the_build_is_cached(wheelweld, sample, tmp_path):
    project = write(sample("ready-made"), {"demo/work.bin": needing("libcudart.so.12", tmp_path)})
    for _ in range(2):
        assert "demo/work.bin, which needs libcudart.so.12" in wheelweld.refusal(project)
    edit(project / "pyproject.toml", "[project]", "[tool.wheelweld]\ncuda-majors = [12]\n[project]")
    assert wheelweld.build(project, cuda=("12",)).wheel.name == f"demo-1.0-py3-none-{HERE}.whl"


@pytest.mark.tier("slow")
@pytest.mark.parametrize(("major", "other"), [(12, 13), (13, 12)])
def test_what_the_real_toolkits_make(judged, wheelweld, tmp_path, monkeypatch, major, other):
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(wheelweld.cache))
    toolkit = provide_toolkit(Cuda(major, {12: "12.9.1", 13: "13.5.1"}[major]), ["nvcc"])
    write(tmp_path, {"k.cu": "__global__ void k(int *p) { *p = 1; }"})
    source = "int cudaFree(void *); int work(void) { return cudaFree(0); }"
    made = [compile_library(source, "-xnone", str(toolkit.root / "lib/libcudart_static.a"))]
    for flags in (
        ["-gencode=arch=compute_80,code=sm_80", "-Xfatbin=-compress-all"],
        ["-gencode=arch=compute_80,code=compute_80"],
        ["-gencode=arch=compute_120,code=sm_120"],
    ):
        command = [toolkit.nvcc, "-c", "k.cu", *flags]
        subprocess.run(command, cwd=tmp_path, check=True)
        made.append((tmp_path / "k.o").read_bytes())
    for binary in made:
        assert judged({"m.so": binary}, major) == []
        with pytest.raises(WheelweldError, match=f"of CUDA {major}"):
            judged({"m.so": binary}, other)


@pytest.mark.parametrize(
    ("project", "linked", "settings", "is_refused"),
    [
        ("nvidia-nccl-cu12", "libnccl.so.2", "", True),
        ("nvidia-nccl-cu13", "libnccl.so.2", "", False),
        ("nvidia-nccl", "libnccl.so.2", "", False),
        ("nvidia-nccl-cu12", "libother.so", "", False),
        ("nvidia-nccl-cu12", "libnccl.so.2", "waive.wrong-major = 'it is meant'", False),
    ],
)
def test_an_add_on_of_another_major_may_lend_only_its_headers(
    tmp_path, package_with, project, linked, settings, is_refused
):
    cuda = Cuda(13, "13.5.1")
    spec = BuildSpec(package_with(settings), cuda.variant, PYTHON)
    request = SimpleNamespace(spec=spec, cuda=cuda, label=spec.label)
    held = read_binaries(make_wheel(tmp_path, {"demo/work.so": needing(linked, tmp_path)}))
    used = ToolsUsed([], {}, add_on_libraries={"nvidia/nccl/lib/libnccl.so.2": f"{project}==2.*"})
    refusal = "demo cu13 holds demo/work.so, which links libnccl.so.2 of nvidia-nccl-cu12"
    with pytest.raises(WheelweldError, match=refusal) if is_refused else nullcontext():
        binary_guards.refuse_add_ons_of_other_majors(request, held, used)
