"""Choosing the build at import time, and what the user is told when that fails."""

import ast

import pytest

from support.merging import SIMPLE, Trial

WHICH = "import pkg.mod; print(pkg.mod.MAJOR)"
CAUGHT = """
    import sys
    try: from pkg import mod
    except ImportError as error: print(type(error).__name__, "pkg.mod" in sys.modules, error)
"""
PIP_12 = 'pip install "cuda-bindings>=12.9.4,<13"'
PIP_13 = 'pip install "cuda-bindings>=13.1,<14"'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    floors = {12: ["Requires-Dist: cuda-bindings>=12.9.4,<13"]}
    floors[13] = ["Requires-Dist: cuda-bindings>=13.1,<14"]
    files = SIMPLE | {"pkg/only.py": {13: ""}}
    return Trial(tmp_path_factory.mktemp("trial"), files, metadata=floors).merged


@pytest.mark.parametrize(
    "version",
    ["12.9.4", "12.10.0", "13.1", "13.1.0+site", "13.1.0rc1", "13.2.0.dev3+g12ab", "13.1.0.post1"],
)
def test_reads_the_major_from_the_bindings(site, version):
    assert site.run(version, WHICH) == version[:2]


@pytest.mark.parametrize(
    ("version", "cause", "commands"),
    [
        (None, "cuda-bindings is not installed", [PIP_12, PIP_13]),
        (
            "14.0.0",
            "builds for CUDA 12 and 13, but the installed cuda-bindings is 14.0.0",
            [PIP_13],
        ),
        ("1.3", "is 1.3", [PIP_12, PIP_13]),
        ("unknown", "is unknown", [PIP_12, PIP_13]),
        ("12.9.3", "needs cuda-bindings 12.9.4 or newer, but 12.9.3 is installed", [PIP_12]),
        ("13.0.0+site", "needs cuda-bindings 13.1 or newer", [PIP_13]),
    ],
)
def test_says_what_to_install(site, version, cause, commands):
    printed = site.run(version, CAUGHT)
    assert printed.startswith("ImportError False")
    assert cause in printed
    assert all(command in printed for command in commands)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_dependency", "absent_dependency"),
        ("raise OSError('no driver')", "no driver"),
        ("", "of unknown version"),
        (None, "cuda-bindings is not installed"),
    ],
)
def test_broken_bindings(tmp_path, source, cause):
    site = Trial(tmp_path, SIMPLE).merged
    (site.folder / "cuda/bindings").mkdir(parents=True)
    if source is not None:
        (site.folder / "cuda/bindings/__init__.py").write_text(source)
    printed = site.run(None, CAUGHT)
    assert printed.startswith("ImportError")
    assert cause in printed
    assert "pip install" in printed


@pytest.mark.parametrize(("bindings", "value"), [(None, "12"), (None, " cu13"), (13, "13")])
def test_the_variable_chooses(site, bindings, value):
    assert site.run(bindings, WHICH, env={"WHEELWELD_CUDA_MAJOR": value}) == value[-2:]


@pytest.mark.parametrize(
    ("bindings", "value", "cause"),
    [
        (13, "12", "WHEELWELD_CUDA_MAJOR=12 contradicts the installed cuda-bindings 13.9.9"),
        (None, "14", "asks for CUDA 14"),
        (12, "newest", "names no CUDA major"),
    ],
)
def test_a_wrong_variable_is_an_error(site, bindings, value, cause):
    assert cause in site.run(bindings, CAUGHT, env={"WHEELWELD_CUDA_MAJOR": value})


def test_what_is_the_same_needs_no_bindings(site):
    assert site.run(None, "import pkg; print(pkg.__name__)") == "pkg"


def test_the_choice_is_made_once(site):
    code = """
        import os, pkg.mod
        os.environ["WHEELWELD_CUDA_MAJOR"] = "12"
        import pkg.only
        print(pkg.mod.MAJOR)
    """
    assert site.run(None, code, env={"WHEELWELD_CUDA_MAJOR": "13"}) == "13"


def test_a_failed_choice_can_be_tried_again(site):
    code = f"""
        import os
        try: import pkg.mod
        except ImportError: os.environ["WHEELWELD_CUDA_MAJOR"] = "13"
        {WHICH}
    """
    assert site.run(None, code) == "13"


def test_a_deleted_build_is_never_replaced_by_the_other(tmp_path):
    trial = Trial(tmp_path, SIMPLE, compact=True)
    (trial.merged.folder / "pkg/mod.cu12.py").unlink()
    assert "pip install --force-reinstall pkg" in trial.merged.run(12, CAUGHT)
    (trial.other_layout.folder / "pkg.cu12/mod.py").unlink()
    assert "cannot import name 'mod' from 'pkg'" in trial.other_layout.run(12, CAUGHT)


def test_imports_nothing_that_costs_time(site):
    """ctypes is what asks the driver."""
    code = """
        import ctypes, importlib.machinery, os, sys, cuda.bindings
        before = set(sys.modules)
        import pkg.mod
        print(*sorted(set(sys.modules) - before))
    """
    assert site.run(13, code) == "_wheelweld_pkg pkg pkg.mod"


def test_the_copied_source_parses_as_python_3_9(site):
    generated = [*site.folder.glob("_wheelweld_pkg/*.py"), site.folder / "pkg/mod.py"]
    assert {"__init__.py", "__main__.py", "_advice.py"} < {path.name for path in generated}
    for path in generated:
        ast.parse(path.read_bytes(), feature_version=(3, 9))
        assert b"_frozen_importlib" not in path.read_bytes()


def test_every_message_points_to_the_report(site):
    assert "python -m _wheelweld_pkg" in site.run(None, CAUGHT)
    assert "python -m _wheelweld_pkg" in site.run("12.0", CAUGHT)
    report = site.command("12.0", "-m", "_wheelweld_pkg")
    assert report.returncode == 1
    assert "Picks no build. The CUDA 12 build of pkg needs cuda-bindings 12.9.4" in report.stdout


@pytest.mark.parametrize(
    ("file", "source"), [("cuda.py", ""), ("cuda.py", "1 / 0"), ("cuda/__init__.py", "")]
)
def test_a_users_own_cuda_module_is_named(tmp_path, file, source):
    site = Trial(tmp_path, SIMPLE).merged
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(source)
    printed = site.run(13, CAUGHT)
    assert f"{tmp_path / file} hides the package cuda.bindings. Rename" in printed
    assert "pip install" not in printed


@pytest.mark.parametrize(
    ("more", "lost"), [({}, "pkg/mod.cu12.py"), ({"pkg/data": "@MAJOR@"}, "pkg.cu12")]
)
def test_a_freezer_that_left_the_builds_out_is_named(tmp_path, more, lost):
    site = Trial(tmp_path, SIMPLE | more, compact=True).merged
    (site.folder / lost).rename(tmp_path / "lost")
    printed = site.run(12, "    import sys; sys.frozen = True" + CAUGHT)
    assert "the freezer left them out" in printed
    assert "reinstall" not in printed
    assert "--force-reinstall" in site.run(12, CAUGHT)
