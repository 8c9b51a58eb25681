"""Code for the build machine's processor alone stays out of a wheel for other machines."""

import shutil

import pytest

from support.audits import elf, findings
from support.projects import edit, write
from support.wheels import make_wheel
from wheelweld.buildhooks import native_code

PROBE = """
import subprocess
subprocess.run("cc -march=native -c probe.c", shell=True, check=True)
setup("""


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
