"""Which builder a package gets, and what this machine can then release."""

import os
import sysconfig
from dataclasses import replace

import pytest

from support.projects import write
from wheelweld.building.builders.sysroot.toolchains import users_flags
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import find_project, load_package
from wheelweld.config.targets import Target, select_targets
from wheelweld.config.versions import Versions
from wheelweld.cuda import pins
from wheelweld.errors import WheelweldError
from wheelweld.releasing import machine
from wheelweld.releasing.builders import builder_for
from wheelweld.releasing.release_spec import ReleaseSpec

pytestmark = pytest.mark.skipif(
    sysconfig.get_platform() != "linux-x86_64", reason="needs Linux on x86_64"
)

OWN_OPTIONS = "[tool.cibuildwheel]\nbuild-verbosity = 1\n"
NEEDS_TORCH = '[build-system]\nrequires = ["torch>=2.9"]\n'
TORCH_FOR_12 = '[tool.wheelweld.cu12]\nbuild-requires = ["torch"]\n'


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("CIBW_")]:
        monkeypatch.delenv(name)


def package(folder, settings=""):
    return load_package(write(folder, {"pyproject.toml": f"[project]\nname = 'demo'\n{settings}"}))


def target(label):
    platform, python = label.split("/")
    return Target(PLATFORMS[platform], python)


@pytest.mark.parametrize(
    ("settings", "label", "asked_for", "chosen"),
    [
        ("", "linux-64/3.12", None, "sysroot"),
        ("", "linux-aarch64/3.14t", None, "sysroot"),
        ("", "win-64/3.12", "sysroot", "cibuildwheel"),
        ("", "linux-64/3.99", None, "cibuildwheel"),
        ("", "linux-64/3.12", "cibuildwheel", "cibuildwheel"),
        (OWN_OPTIONS, "linux-64/3.12", None, "cibuildwheel"),
        (OWN_OPTIONS, "linux-64/3.12", "sysroot", "sysroot"),
        (f"{OWN_OPTIONS}[tool.wheelweld]\nbuilder = 'sysroot'", "linux-64/3.12", None, "sysroot"),
        ("[tool.wheelweld]\nbuilder = 'cibuildwheel'", "linux-64/3.12", None, "cibuildwheel"),
        ("[tool.wheelweld]\nbuilder = 'cibuildwheel'", "linux-64/3.12", "sysroot", "sysroot"),
        (NEEDS_TORCH, "linux-64/3.12", None, "sysroot"),
        (NEEDS_TORCH, "linux-aarch64/3.12", None, "cibuildwheel"),
        (TORCH_FOR_12, "linux-aarch64/3.12", None, "cibuildwheel"),
    ],
)
def test_the_choice(tmp_path, settings, label, asked_for, chosen):
    assert builder_for(package(tmp_path, settings), target(label), asked_for) == chosen


def test_a_variable_or_file_of_cibuildwheel_s_chooses_it(tmp_path, monkeypatch):
    write(tmp_path / "file", {"cibuildwheel.toml": OWN_OPTIONS})
    assert builder_for(package(tmp_path / "file"), target("linux-64/3.12"), None) == "cibuildwheel"
    monkeypatch.setenv("CIBW_BEFORE_ALL", "true")
    assert builder_for(package(tmp_path), target("linux-64/3.12"), None) == "cibuildwheel"


def test_asking_for_a_toolchain_that_is_not_there_is_an_error(tmp_path):
    with pytest.raises(WheelweldError, match=r"has no Python 3\.99 for linux-64") as raised:
        builder_for(package(tmp_path), target("linux-64/3.99"), "sysroot")
    assert "--builder cibuildwheel" in raised.value.fix


@pytest.mark.parametrize("key", ["builder", "toolchain"])
def test_an_unknown_name_is_refused_with_the_known_ones(tmp_path, key):
    with pytest.raises(WheelweldError, match=f"'{key}' in .* must be .*\"sysroot\""):
        package(tmp_path, f"[tool.wheelweld]\n{key} = 'docker'")


def test_it_reaches_both_processors_with_no_python_or_emulator(tmp_path, monkeypatch):
    compiled = frozenset([package(tmp_path)])
    monkeypatch.setenv("PATH", str(tmp_path))
    project = find_project(tmp_path)
    spec = ReleaseSpec(project, select_targets(Versions()), True, False, [], None)
    reached = machine.within_reach(replace(spec, compiled=compiled))
    assert reached == select_targets(Versions(), ["linux-64", "linux-aarch64"])


def test_every_package_of_the_toolchain_is_pinned_by_hash():
    digests = [pin.sha256 for packages in pins.pinned_sets().values() for pin in packages]
    assert {len(bytes.fromhex(digest)) for digest in digests} == {32}


def test_the_shells_flags_stay_out_of_a_release_under_each_of_their_names(monkeypatch):
    flags = """
        ARFLAGS CFLAGS CMAKE_ARGS CMAKE_BUILD_TYPE CPPFLAGS CUDAARCHS CUDAFLAGS CXXFLAGS LDFLAGS
        NVCC_APPEND_FLAGS NVCC_PREPEND_FLAGS RUSTFLAGS SKBUILD_CMAKE_ARGS SKBUILD_CMAKE_BUILD_TYPE
        SKBUILD_CMAKE_DEFINE SKBUILD_INSTALL_STRIP TORCH_CUDA_ARCH_LIST
    """.split()  # noqa: SIM905
    others = ["CMAKE_BUILD_PARALLEL_LEVEL", "MAKEFLAGS", "PATH", "SKBUILD_LOGGING_LEVEL"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", dict.fromkeys([*others, *flags], "1"))
        assert users_flags() == flags


def test_the_command_for_a_missing_part_keeps_the_builder(tmp_path):
    missing = [target("linux-aarch64/3.12"), target("win-64/3.12")]
    spec = ReleaseSpec(find_project(tmp_path), [], False, False, [], None, "cibuildwheel")
    assert list(machine.commands_for(missing, spec)) == [
        "wheelweld release --platform linux-aarch64 --python 3.12 --builder cibuildwheel",
        "wheelweld release --platform win-64 --python 3.12",
    ]
