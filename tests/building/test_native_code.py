"""Code for the build machine's processor alone stays out of a wheel for other machines."""

import shutil
import sysconfig
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from support.audits import elf, findings, pe
from support.projects import edit, write
from support.tiny_c import library
from support.wheels import make_wheel
from wheelweld.buildhooks import native_code
from wheelweld.building.binaries import read_binaries
from wheelweld.building.binary_guards import refuse_native_code
from wheelweld.building.builder import NativeCodeError, ToolsUsed
from wheelweld.building.builders.cibuildwheel.configuration import options_asking_for_native
from wheelweld.building.builders.cibuildwheel.running import own_complaint
from wheelweld.building.repair import repair_wheel
from wheelweld.building.spec import BuildSpec
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import load_package
from wheelweld.errors import WheelweldError

on_x86_64 = pytest.mark.skipif(sysconfig.get_platform() != "linux-x86_64", reason="needs its gcc")

PROBE = """
import subprocess
subprocess.run("cc -march=native -c probe.c", shell=True, check=True)
setup("""
OVERRIDE = "[[tool.cibuildwheel.overrides]]\nenvironment = 'CFLAGS=-march=native'\nselect = "


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-O2 -march=native", True),
        ("-Xcompiler=-O3,-march=native,-fPIC", True),
        ("-C target-cpu=native", True),
        ("-march=x86-64 -march=native", True),
        ("-march=native -march=x86-64", False),
        ("-mtune=native -mavx2", False),
        ("-DBUILT_WITH=-march=native", False),
        ("-arch=native", False),
    ],
)
def test_which_flags_choose_this_processor(flags, expected):
    assert native_code.is_native(["cc", *flags.split()]) is expected


@pytest.mark.parametrize(("tag", "found"), [("manylinux_2_28", True), ("linux", False)])
def test_check_reports_it_in_a_wheel_that_claims_to_be_portable(tmp_path, tag, found):
    files = {"demo/_ext.so": elf() + native_code.MARK.encode()}
    wheel = make_wheel(tmp_path, files, tag=f"cp311-cp311-{tag}_x86_64")
    assert ("native-code" in str(findings(wheel))) is found


def request_for(folder, platform, settings=""):
    pyproject = f"[project]\nname = 'demo'\n{settings}"
    package = load_package(write(folder, {"pyproject.toml": pyproject}))
    return SimpleNamespace(label="demo", spec=BuildSpec(package, None, "3.12", PLATFORMS[platform]))


def linking(folder, *flags):
    """A wheel whose one library links another in `folder`, which was built with `flags`."""
    (folder / "libready.so").write_bytes(library("ready", 1, *flags))
    files = {"demo/libown.so": elf("libready.so", exports="own")}
    return make_wheel(folder, files, tag="py3-none-linux_x86_64")


@on_x86_64
def test_the_mark_of_an_earlier_build_is_found_in_a_bundled_library(tmp_path):
    native_code.write_header(tmp_path)
    wheel = linking(tmp_path, "-s", native_code.marking_flag(tmp_path))
    binaries = read_binaries(repair_wheel(wheel, tmp_path / "out", library_dirs=[tmp_path]))
    with pytest.raises(WheelweldError, match=r"holds demo.libs/libready-\w+.so, with code for"):
        refuse_native_code(request_for(tmp_path, "linux-64"), binaries, ToolsUsed([], {}))


@on_x86_64
def test_a_bundled_library_that_asks_for_a_newer_processor_needs_a_waiver(tmp_path):
    wheel = linking(tmp_path, "-Wl,-z,x86-64-v3")
    with pytest.raises(
        NativeCodeError, match=r"libready\.so, which runs only on x86_64_v3"
    ) as said:
        repair_wheel(wheel, tmp_path / "out", library_dirs=[tmp_path])
    assert own_complaint(said.value.__cause__.output)[1] == said.value.fix
    repaired = repair_wheel(wheel, tmp_path / "out", library_dirs=[tmp_path], allow_native=True)
    assert "native-code" in str(findings(repaired))


@on_x86_64
@pytest.mark.parametrize(
    ("level", "platform", "found"),
    [
        ("v2", "manylinux_2_28_x86_64", True),
        ("v4", "manylinux_2_28_x86_64", True),
        ("baseline", "manylinux_2_28_x86_64", False),
        ("v3", "linux_x86_64", False),
        ("v3", "any", False),
    ],
)
def test_check_reads_the_level_that_a_binary_asks_for(tmp_path, level, platform, found):
    march = "x86-64" if level == "baseline" else f"x86-64-{level}"
    binary = library("ready", 1, f"-march={march}", "-mneeded", "-fcf-protection", "-nostdlib")
    wheel = make_wheel(tmp_path, {"demo/libready.so": binary}, tag=f"py3-none-{platform}")
    assert ("native-code" in str(findings(wheel))) is found


@pytest.mark.parametrize(
    ("variables", "settings", "named"),
    [
        ({"CFLAGS": "-O2 -march=native"}, "", "CFLAGS"),
        ({"CL": "/clang:-march=native"}, "", "CL"),
        (
            {"CMAKE_ARGS": "-DCMAKE_C_FLAGS=-march=native -DCMAKE_CXX_FLAGS=-march=k8"},
            "",
            "CMAKE_ARGS",
        ),
        ({}, "[tool.wheelweld]\nenvironment.CXX = 'clang++ -march=native'", "CXX"),
        (
            {},
            "[tool.wheelweld.config-settings]\nsetup-args = ['-Dc_args=-march=native']",
            "setup-args",
        ),
        ({"CIBW_ENVIRONMENT_WINDOWS": "A=1 CFLAGS='-O2 -march=native'"}, "", "CFLAGS"),
        ({}, "[tool.cibuildwheel.windows]\nenvironment.CFLAGS = '-march=native'", "CFLAGS"),
        ({}, f"{OVERRIDE}'cp3{{11,12}}-win*'", "CFLAGS"),
        ({}, f"{OVERRIDE}'*linux*'", None),
        ({"CIBW_ENVIRONMENT_LINUX": "CFLAGS=-march=native"}, "", None),
        ({"CFLAGS": "-march=native"}, "[tool.wheelweld]\nenvironment.CFLAGS = '-O2'", None),
        ({"CFLAGS": "-DBUILT_WITH=-march=native", "TITLE": "Drop -march=native"}, "", None),
        ({"CFLAGS": "-march=native"}, "[tool.wheelweld.waive]\nnative-code = 'MSVC'", None),
    ],
)
def test_on_windows_the_variables_and_settings_tell(
    tmp_path, monkeypatch, variables, settings, named
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    request = request_for(tmp_path, "win-64", settings)
    given = options_asking_for_native(request.spec.package, request.spec.target)
    used = ToolsUsed([], {}, given_native=given)
    refuse_native_code(request, {}, used)  # nothing was compiled
    binaries = read_binaries(make_wheel(tmp_path, {"demo/_ext.pyd": pe()}))
    refusal = pytest.raises(WheelweldError, match=f"was told by {named} to compile for this")
    with refusal if named else nullcontext():
        refuse_native_code(request, binaries, used)


@pytest.mark.tier("slow")
def test_only_what_gets_into_a_repaired_wheel_is_refused(wheelweld, c_project):
    write(c_project, {"probe.c": "int probe;", "flags.txt": "-march=native"})
    edit(c_project / "setup.py", "setup(", PROBE)
    wheelweld.build(c_project, "--repair")

    flags = 'extra_compile_args=["@flags.txt"], extra_link_args=["-s", "-Wl,--gc-sections"]'
    edit(c_project / "setup.py", '["demo.c"]', f'["demo.c"], {flags}')
    assert wheelweld.build(c_project).evaluate("demo.value") == 13050
    said = wheelweld.refusal(c_project, "--repair")
    assert "up to date" in said
    assert ".so, with code for this machine's processor alone" in said

    with (c_project / "pyproject.toml").open("a") as settings:
        settings.write("[tool.wheelweld.waive]\nnative-code = 'for one cluster'\n")
    wheelweld.build(c_project, "--repair")


@pytest.mark.tier("slow")
def test_a_flag_that_a_script_adds_is_observed(wheelweld, c_project, tmp_path):
    write(tmp_path, {"gcc": f'#!/bin/sh\nexec {shutil.which("gcc")} -march=native "$@"'})
    (tmp_path / "gcc").chmod(0o755)
    said = wheelweld.refusal(c_project, "--repair", env={"CC": str(tmp_path / "gcc")})
    assert "compile for this machine's processor alone" in said
