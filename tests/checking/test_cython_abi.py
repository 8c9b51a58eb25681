"""Each verdict is compared with what happens to a real module that was built before the change."""

import re
import subprocess
import sys
import sysconfig

import pytest

from support.audits import elf, make_wheel
from support.cache import environment
from support.projects import copy_project
from support.tiny_c import SUFFIX, needs_compiler
from support.wheels import contents
from wheelweld.checking.flow import check
from wheelweld.cli import main

pytestmark = needs_compiler
slow = pytest.mark.tier("slow")

TAG = "cp{0}{1}-cp{0}{1}-".format(*sys.version_info) + sysconfig.get_platform().replace("-", "_")
FIELDS = "    cdef long width\n    cdef long height\n"
METHODS = "    cdef long area(self)\n    cdef long edge(self)\n"


def swapped(lines):
    return {lines: "".join(reversed(lines.splitlines(keepends=True)))}


def build(project, package, *flags, python=sys.executable, edits=()):
    source = project / package / "m.pyx"
    subprocess.run([python, "-m", "cython", "-3", source], cwd=project, check=True)
    code = source.with_suffix(".c").read_text()
    for pattern, replacement in edits:
        code = re.sub(pattern, replacement, code)
    source.with_suffix(".c").write_text(code)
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


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    return next_release(tmp_path_factory.mktemp("broken"), AT_IMPORT)


def test_what_fails_at_import_is_found_from_both_sides(released, broken):
    old, user = released
    assert_both_comparisons_name_each_break(old, broken, user)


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


def verdict(wheel, **options):
    """One of unread and ok, or broken if each of the breaks in AT_IMPORT is named."""
    (report,) = check([wheel], **options)
    if any(finding.code == "unread-abi" for finding in report.findings):
        return "unread"
    text = " ".join(finding.message for finding in report.findings)
    if all(name in text for name in ("counter", "twice", "checked (", "bytes are now")):
        return "broken"
    return text or "ok"


def verdicts(old, new, user):
    """Of --against, and of --since. A pair that works is never called broken."""
    assert verdict(user, against=[old]) in ("ok", "unread")
    return verdict(user, against=[new]), verdict(new, since=[old])


def repacked(wheel, folder, edit):
    name, version = wheel.name.split("-")[:2]
    files = {path: data for path, data in contents(wheel).items() if ".dist-info" not in path}
    edited = {path: data for path in files if (data := edit(path, files[path])) is not None}
    return make_wheel(folder, edited, name=name, version=version, tag=TAG)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ("has wrong signature", ("unread", "broken")),
        ("size changed", ("unread", "broken")),
        ("has wrong signature|size changed", ("unread", "broken")),
        ("PyErr_Format", ("unread", "broken")),
        ("PyImport_ImportModule", ("unread", "broken")),
        ("PyModule_GetName", ("unread", "broken")),
        ("PyCapsule_New", ("unread", "unread")),
        ("PyDict_SetItemString", ("unread", "unread")),
        # The oldest Cython exports without this, and the slow tier has only the newest.
        pytest.param(
            "PyBytes_FromStringAndSize", ("unread", "unread"), marks=pytest.mark.tier("slow")
        ),
        (r"base\.m\.Shape", ("unread", "unread")),
        ("cython|__pyx_", ("unread", "broken")),
        ("cython_runtime|_cython_", ("broken", "broken")),
        ("(?<=Py)Capsule_IsValid|does not export", ("broken", "broken")),
    ],
)
def test_a_text_or_symbol_that_has_changed_never_passes(
    released, broken, tmp_path, texts, expected
):
    def reworded(path, data):
        if not path.endswith(SUFFIX):
            return data
        return re.sub(texts.encode(), lambda text: text[0].swapcase(), data)

    old, user = released
    wheels = (repacked(wheel, tmp_path, reworded) for wheel in (old, broken, user))
    assert verdicts(*wheels) == expected


@pytest.mark.parametrize("symbol", [b"PyCapsule_New", b"PyDict_SetItemString"])
def test_unread_exports_need_no_pxd_file_to_be_noticed(released, tmp_path, symbol):
    def changed(path, data):
        return None if path.endswith(".pxd") else data.replace(symbol, symbol.swapcase())

    old, user = released
    assert verdict(user, against=[repacked(old, tmp_path, changed)]) == "unread"


def test_a_provider_that_is_not_recognised_as_cythons_does_not_pass(released, tmp_path):
    files = {"base/__init__.py": "", f"base/m{SUFFIX}": elf(exports="PyInit_m")}
    provider = make_wheel(tmp_path, files, name="base", tag=TAG)
    assert "not recognised as Cython's" in said(released[1], "unread-abi", against=[provider])


def test_exports_that_are_handed_on_are_compared_at_their_source(released, broken, tmp_path):
    old, user = released
    files = {"base/__init__.py": "", "base/m.py": "from base.inner.m import __pyx_capi__, Shape"}
    provider = make_wheel(tmp_path, files, name="base", tag=TAG)
    assert "source of __pyx_capi__" in said(user, "unread-abi", against=[provider])
    for wheel, message in ((old, ""), (broken, "lacks counter, twice")):
        files[f"base/inner/m{SUFFIX}"] = contents(wheel)[f"base/m{SUFFIX}"]
        provider = make_wheel(tmp_path, files, name="base", tag=TAG)
        found = said(user, "broken-cimport", against=[provider])
        assert message in found if message else not found


def redefined(function, parameters, body):
    """Edits by which the generated code calls something else in place of one of Python's."""
    macro = f"#undef {function}\n#define {function}({parameters}) {body}"
    return [(r'(?m)^#include "Python.h"$', rf"\g<0>\n{macro}")]


def hidden(step):
    """Edits that call one step of the start-up code through a pointer that cannot be followed."""
    opaque = r"((int (*)())PyLong_AsVoidPtr(PyLong_FromVoidPtr(\1)))("
    return [(rf"(?i)(?<!int )(__Pyx_modinit_{step}_code)\(", opaque)]


# How a new Cython might write its code. Each module still works.
NEW_CODE = {
    "function message": [(r"C (function|%.8s) %.200s.%.200s has wrong", r"C \1 %s.%s has a bad")],
    "variable message": [(r"C (variable|%.8s) %.200s.%.200s has wrong", r"C \1 %s.%s has a bad")],
    "type message's values": [("module_name, class_name, size,", "class_name, module_name, size,")],
    "size in the message": [("class_name, size, basicsize", "class_name, basicsize, basicsize")],
    "no messages": redefined("PyErr_Format", "type, ...", 'PyErr_SetString(type, "")'),
    "import": redefined(
        "PyImport_ImportModule", "name", "PyImport_Import(PyUnicode_FromString(name))"
    ),
    "export": redefined(
        "PyDict_SetItemString", "d, k, v", "PyDict_SetItem(d, PyUnicode_FromString(k), v)"
    ),
    "hidden function imports": hidden("function_import"),
    "hidden variable imports": hidden("variable_import"),
    "hidden type imports": hidden("type_import"),
    "hidden function exports": hidden("function_export"),
    "hidden variable exports": hidden("variable_export"),
    "table of types": [
        (
            r'(\S+) = (__Pyx_ImportType\w*\(\w+, "base.m"), "Shape",',
            r'static const char *names[] = {"Shape", "Shape", 0}; const char **name;'
            r" for (name = names; *name; name++) \1 = \2, *name,",
        )
    ],
    "type's name": [('"base.m.""?Shape"|"base.m.Shape"', '"Shape"')],
}


@slow
@pytest.mark.parametrize(
    ("cython", "change"),
    [
        *(("3.3.*", change) for change in NEW_CODE if change != "variable message"),
        # Before 3.2, functions and variables have separate code, and there are no lists.
        *(("3.0.*", change) for change in ("function message", "variable message", "export")),
        ("3.0.*", "hidden variable imports"),
        ("3.0.*", "hidden variable exports"),
    ],
)
def test_code_that_has_changed_never_passes(tmp_path, cython, change):
    options = {"python": environment(f"cython=={cython}"), "edits": NEW_CODE[change]}
    old, user = first_release(tmp_path / "old", "-O1", **options)
    new = next_release(tmp_path / "new", AT_IMPORT, "-O1", **options)
    assert imports(old, user)
    assert not imports(new, user)
    found = verdicts(old, new, user)
    assert {*found} <= {"unread", "broken"}
    # The edit took effect. Type imports that no path leads to are still read.
    assert "unread" in found or change == "hidden type imports"


def test_the_command_refuses_another_project_as_the_older_release(released, capsys, monkeypatch):
    old, user = released
    monkeypatch.chdir(old.parent)
    assert main(["check", str(old), "--since", str(old)]) == 0
    assert main(["check", str(old), "--since", str(user)]) == 2
    assert "is no release of any of the checked wheels" in capsys.readouterr().err
