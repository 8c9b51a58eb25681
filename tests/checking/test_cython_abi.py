"""Each verdict is compared with what happens to a real module that was built before the change."""

import subprocess
import sys
import sysconfig

import pytest

from support.audits import make_wheel
from support.cache import environment
from support.projects import copy_project
from support.tiny_c import SUFFIX, needs_compiler
from wheelweld.checking.flow import check
from wheelweld.cli import main

pytestmark = needs_compiler
slow = pytest.mark.tier("slow")

TAG = "cp{0}{1}-cp{0}{1}-".format(*sys.version_info) + sysconfig.get_platform().replace("-", "_")
FIELDS = "    cdef long width\n    cdef long height\n"
METHODS = "    cdef long area(self)\n    cdef long edge(self)\n"


def swapped(lines):
    return {lines: "".join(reversed(lines.splitlines(keepends=True)))}


def build(project, package, *flags, python=sys.executable):
    source = project / package / "m.pyx"
    subprocess.run([python, "-m", "cython", "-3", source], cwd=project, check=True)
    command = ["gcc", "-shared", "-fPIC", "-s", "-w", f"-I{sysconfig.get_path('include')}", *flags]
    subprocess.run(
        [*command, source.with_suffix(".c"), "-o", source.with_suffix(SUFFIX)], check=True
    )


def pack(project, package, version="1.0"):
    shipped = (path for path in (project / package).iterdir() if path.suffix not in (".c", ".pyx"))
    files = {f"{package}/{path.name}": path.read_bytes() for path in shipped}
    return make_wheel(project / "dist", files, name=package, version=version, tag=TAG)


def first_release(folder, *flags, **options):
    project = copy_project(folder, "cython-abi")
    build(project, "base", *flags, **options)
    build(project, "user", *flags, **options)
    return pack(project, "base"), pack(project, "user")


def next_release(folder, changes, *flags, **options):
    project = copy_project(folder, "cython-abi")
    for old, new in changes.items():
        texts = {path: path.read_text() for path in project.glob("base/m.p*")}
        assert any(old in text for text in texts.values())
        for path, text in texts.items():
            path.write_text(text.replace(old, new))
    build(project, "base", *flags, **options)
    return pack(project, "base", "1.1")


def imports(*wheels):
    site = wheels[0].parent / "site"
    for wheel in wheels:
        subprocess.run([sys.executable, "-Sm", "zipfile", "-e", wheel, site], check=True)
    command = [sys.executable, "-S", "-Werror", "-c", "import user.m"]
    return subprocess.run(command, cwd=site, capture_output=True).returncode == 0


def said(wheel, code, **options):
    (report,) = check([wheel], **options)
    assert {finding.code for finding in report.findings} <= {code}
    return " ".join(finding.message for finding in report.findings)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return first_release(tmp_path_factory.mktemp("released"))


COMPATIBLE = {
    "    GREEN\n\ncdef struct": "    GREEN\n    BLUE\n\ncdef struct",
    "height": "depth",
    "    int x\n": "    amount x\n",
    "by=*": "by=*, int more=*",
    "by=2": "by=2, int more=0",
    METHODS: f"{METHODS}    cdef long more(self)\ncdef int added()\n",
    "    def __init__": "    cdef long more(self):\n        return 0\n\n    def __init__",
    "counter = 7\n": "counter = 7\ncdef int added():\n    return 0\n",
}
AT_IMPORT = {
    "twice": "twice_v2",
    "counter": "count",
    "checked(int": "checked(unsigned int",
    FIELDS: f"{FIELDS}    cdef long depth\n",
}


def test_a_release_that_only_adds_and_renames_passes(released, tmp_path):
    old, user = released
    new = next_release(tmp_path, COMPATIBLE)
    assert imports(new, user)
    assert said(user, "broken-cimport", against=[old, new]) == ""
    assert said(new, "abi-break", since=[old]) == ""


def assert_both_comparisons_name_each_break(old, new, user):
    assert not imports(new, user)
    expected = (
        "lacks counter, twice, and has changed checked (`int (int)` is now `int (unsigned int)`), "
        "the type Shape (40 bytes are now 48)"
    )
    assert said(user, "broken-cimport", against=[old]) == ""
    assert said(user, "broken-cimport", against=[new]).endswith(f"which in base 1.1 {expected}")
    assert f"since 1.0, base.m {expected}" in said(new, "abi-break", since=[old])


def test_what_fails_at_import_is_found_from_both_sides(released, tmp_path):
    old, user = released
    assert_both_comparisons_name_each_break(old, next_release(tmp_path, AT_IMPORT), user)


@slow
@pytest.mark.parametrize(
    ("cython", "flags"),
    [
        ("0.29.*", "-O2"),
        ("3.0.*", "-O0"),
        ("3.1.*", "-O2"),
        ("3.2.*", "-O2"),
        ("3.3.*", "-O3 -fno-plt -fcf-protection -Wl,-z,pack-relative-relocs"),
        ("3.3.*", "-Os -DPy_LIMITED_API=0x030b0000 -DCYTHON_COMPRESS_STRINGS=0"),
    ],
)
def test_other_cythons_and_compiler_flags(tmp_path, cython, flags):
    python = environment(f"cython=={cython}")
    old, user = first_release(tmp_path / "old", *flags.split(), python=python)
    new = next_release(tmp_path / "new", AT_IMPORT, *flags.split(), python=python)
    assert imports(old, user)
    assert_both_comparisons_name_each_break(old, new, user)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (swapped(METHODS), "type Shape moves the method area from place 1 to 2"),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                (swapped(FIELDS), "type Shape moves the field width from place 1 to 2"),
                (swapped("    int x\n    int y\n"), "struct Point moves the field x"),
                (swapped("    RED\n    GREEN\n"), "enum Color changes RED from 0 to 1"),
                ({"int amount": "long amount"}, "ctypedef amount was int and is long int"),
                ({"int by=": "double by="}, "function scaled changes its optional arguments"),
                ({"except -1": "except -2"}, "checked changes from `except -1` to `except -2`"),
            ]
        ),
    ],
)
def test_what_fails_in_silence_is_found_since_the_older_release(
    released, tmp_path, changes, message
):
    old, user = released
    new = next_release(tmp_path, changes)
    assert not imports(new, user)
    assert message in said(new, "abi-break", since=[old])


def test_a_module_that_is_gone(released, tmp_path):
    old, user = released
    new = make_wheel(tmp_path, {"base/__init__.py": ""}, name="base", version="2", tag=TAG)
    assert not imports(new, user)
    assert said(user, "broken-cimport", against=[new]).endswith("which in base 2 is gone")
    assert said(new, "abi-break", since=[old]) == "since 1.0, base.m is gone"


def test_each_major_is_compared_with_its_own(released, tmp_path):
    module = (released[0].parents[1] / f"base/m{SUFFIX}").read_bytes()
    user = (released[1].parents[1] / f"user/m{SUFFIX}").read_bytes()
    files = {"base/__init__.py": "", "base/cu12/other.py": "", f"base/cu13/m{SUFFIX}": module}
    provider = make_wheel(tmp_path, files, name="base", tag=TAG)
    both = {f"user/cu{major}/m{SUFFIX}": user for major in (12, 13)}
    (report,) = check([make_wheel(tmp_path, both, name="user", tag=TAG)], against=[provider])
    assert [finding.files for finding in report.findings] == [(f"user/cu12/m{SUFFIX}",)]


def test_a_module_that_cannot_be_followed_does_not_pass(released, tmp_path):
    old, user = released
    module = (user.parents[1] / f"user/m{SUFFIX}").read_bytes()
    files = {f"user/m{SUFFIX}": module.replace(b"PyModuleDef_Init", b"PyModuleDef_Anew")}
    wheel = make_wheel(tmp_path, files, name="user", tag=TAG)
    assert "start-up code was not found" in said(wheel, "unread-abi", against=[old])


def test_the_command_refuses_another_project_as_the_older_release(released, capsys, monkeypatch):
    old, user = released
    monkeypatch.chdir(old.parent)
    assert main(["check", str(old), "--since", str(old)]) == 0
    assert main(["check", str(old), "--since", str(user)]) == 2
    assert "is no release of any of the checked wheels" in capsys.readouterr().err
