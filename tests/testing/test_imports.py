"""What the import pass says of a module that fails, crashes or turns the GIL back on."""

import shutil
import subprocess
import sys
import zipfile
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from merge_wheels import Variant
from support.audits import elf
from support.cache import conda_env
from support.merging import merged
from support.projects import write
from support.tiny_c import SUFFIX, extension, library, needs_compiler
from support.wheels import make_wheel
from wheelweld.config.project import load_package
from wheelweld.environments.pythons import find_python
from wheelweld.errors import WheelweldError
from wheelweld.testing.imports import import_wheel
from wheelweld.testing.testbed import fresh_testbed


@pytest.fixture(scope="module")
def testbed():
    with fresh_testbed(find_python()) as made:
        yield made


def imported(testbed, folder, files, skipped=()):
    """Each call lays its own `demo/__init__.py` over the last one's."""
    wheel = make_wheel(folder, {"demo/__init__.py": "", **files})
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(testbed.site_packages)
    (folder / "pyproject.toml").write_text("[project]\nname = 'demo'\nversion = '1.0'\n")
    package = load_package(folder)
    package = replace(package, settings=replace(package.settings, skip_imports=skipped))
    return import_wheel(testbed, package, wheel, Variant(13))


def refusal(*arguments):
    with pytest.raises(WheelweldError) as caught:
        imported(*arguments)
    return caught.value


@needs_compiler
@pytest.mark.parametrize("use", ["ctypes.CDLL(path)", "open(path).close()"])
@pytest.mark.parametrize(("major", "is_refused"), [(12, False), (13, True)])
def test_a_search_through_record_that_finds_another_majors_file(tmp_path, use, major, is_refused):
    search = "path = str(next(f for f in files('pkg') if f.name == 'libx.so').locate())"
    init = f"import ctypes\nfrom importlib.metadata import files\n{search}\n{use}"
    wheel = merged(
        tmp_path, {"pkg/__init__.py": init, "pkg/libx.so": lambda m: library("x", m)}
    ).wheel
    package = load_package(write(tmp_path, {"pyproject.toml": "[project]\nname = 'pkg'"}))
    refused = pytest.raises(WheelweldError, match=r"loads pkg\.cu12/libx\.so, which is another")
    with fresh_testbed(find_python()) as testbed, refused if is_refused else nullcontext():
        shutil.unpack_archive(wheel, testbed.site_packages, "zip")
        write(testbed.site_packages, {"cuda/bindings/__init__.py": f"__version__ = '{major}.9'"})
        assert import_wheel(testbed, package, wheel, Variant(major)).modules == ["pkg"]


def test_the_globs_that_are_offered_cure_an_optional_package(testbed, tmp_path):
    files = {"demo/a/__init__.py": "import absent", "demo/a/b.py": "", "demo/c.py": "import demo.a"}
    error = refusal(testbed, tmp_path, files)
    assert error.cause.endswith(f"'absent'\n    at {Path('demo/a/__init__.py')}:1: import absent")
    assert error.fix.endswith('skip-imports, as "demo.a", "demo.c", "demo.a.*"')
    assert imported(testbed, tmp_path, files, error.fix.split('"')[1::2]).modules == ["demo"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"demo/__init__.py": "import absent", "demo/m.py": ""}, "No module named 'absent'"),
        ({"demo/m.py": "import demo.unshipped"}, "No module named 'demo.unshipped'"),
        ({"demo/m.py": "from json import absent"}, "m.py:1: from json import absent"),
        (
            {"demo/m.py": "try: 1 / 0\nexcept Exception as e: raise ImportError('vague') from e"},
            "caused by ZeroDivisionError: division by zero",
        ),
        (
            {"demo/m.py": "import os; os.write(2, b'last words'); os._exit(0)", "demo/n.py": ""},
            "with status 0, while importing demo.m:\n    last words",
        ),
        (
            {"demo/m.py": "import atexit, os; atexit.register(os._exit, 3)"},
            "with status 3, while exiting",
        ),
    ],
)
def test_skipping_is_not_offered_for_a_fault_that_users_would_meet(
    testbed, tmp_path, files, message
):
    error = refusal(testbed, tmp_path, files)
    assert message in error.cause
    assert "skip-imports" not in str(error)


@needs_compiler
@pytest.mark.parametrize(
    ("library", "fix"),
    [
        ("libcuda.so.99", "NVIDIA's driver, or list it under skip-imports"),
        ("libcudart.so.99", "link cudart_static"),
        ("libmine.so", ""),
    ],
)
def test_the_advice_depends_on_which_library_is_absent(testbed, tmp_path, library, fix):
    error = refusal(testbed, tmp_path, {f"demo/_ext{SUFFIX}": elf(library)})
    assert f"{library}: cannot open shared object file" in error.cause
    assert fix in error.fix if fix else not error.fix
    assert ("skip-imports" in error.fix) == ("skip-imports" in fix)


@pytest.mark.skipif(sys.platform == "win32", reason="these import on Windows")
@pytest.mark.parametrize(
    "code", ["import winreg", "import ctypes; ctypes.windll", "from ctypes import WinDLL"]
)
def test_skipping_is_offered_for_a_module_of_another_system(testbed, tmp_path, code):
    fix = refusal(testbed, tmp_path, {"demo/windows.py": code}).fix
    assert fix.endswith('another system only, list it under skip-imports, as "demo.windows"')


@needs_compiler
def test_skipping_is_offered_for_a_module_that_waits_for_torch(testbed, tmp_path):
    files = {f"demo/_ext{SUFFIX}": elf(imports="aoti_torch_dtype_float32")}
    assert refusal(testbed, tmp_path, files).fix.endswith('skip-imports, as "demo._ext"')


@needs_compiler
def test_a_symbol_that_nothing_has_is_not_to_be_skipped(testbed, tmp_path):
    files = {f"demo/_ext{SUFFIX}": elf(imports="cudaGetErrorName")}
    assert refusal(testbed, tmp_path, files).fix.startswith("link the library that has cudaGet")


@needs_compiler
@pytest.mark.tier("slow")
def test_each_module_that_turns_the_gil_back_on_is_named(tmp_path):
    python = conda_env("python", "python=3.14", "python-freethreading") / "bin/python"
    code = "import sysconfig as s; print(s.get_config_var('EXT_SUFFIX'), s.get_path('include'))"
    suffix, include = subprocess.check_output([python, "-c", code], text=True).split()

    def module(name, *flags):
        return {name.replace(".", "/") + suffix: extension(name, 13, *flags, include=include)}

    free = module("demo.free")
    locking = module("demo.one", "-DSINGLE_PHASE") | module("demo.two", "-DSINGLE_PHASE")
    with fresh_testbed(find_python(str(python))) as testbed:
        assert imported(testbed, tmp_path, free).notes == []
        (note,) = imported(
            testbed, tmp_path, {"demo/a.py": "import demo.two"} | free | locking
        ).notes
        assert "turns the GIL back on in demo.two, demo.one: " in note
        (note,) = imported(testbed, tmp_path, {"demo/a.py": "import demo.one"}).notes
        assert note.endswith("imports what turns the GIL back on: demo.one")
