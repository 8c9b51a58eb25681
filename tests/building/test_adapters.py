"""A release of Cython or setuptools that changes a private name never stops a build.

Each case makes such a release from the real one, by a replacement in its Python files.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.cache import download_wheel
from support.projects import edit, write
from wheelweld import buildhooks
from wheelweld.buildhooks.adapters import CYTHON, SETUPTOOLS

slow = pytest.mark.tier("slow")


def require_changed(project, tmp_path, name, files, old, new):
    wheel = [sys.executable, "-m", "wheel"]
    subprocess.run([*wheel, "unpack", download_wheel(name), "-d", tmp_path / "new"], check=True)
    (tree,) = (tmp_path / "new").iterdir()
    changes = 0
    for file in tree.glob(files):
        text, count = re.subn(old, new, file.read_text())
        file.write_text(text)
        changes += count
    assert changes
    subprocess.run([*wheel, "pack", tree, "-d", tmp_path], check=True)
    (packed,) = tmp_path.glob("*.whl")
    edit(project / "pyproject.toml", f'"{name}"', f'"{name} @ {packed.as_uri()}"')


def build_and_edit(wheelweld, project):
    """What the first build said of the hooks. Each build must be right."""
    said = wheelweld.run("build", project, "--dev", "--cuda", "13").stderr
    write(project, {"demo/shared.pxd": "cdef inline int number(): return 42"})
    assert wheelweld.build(project, "--dev").evaluate("demo.user.value", "demo.user") == 42
    return [line for line in said.splitlines() if "the plain way" in line]


@slow
@pytest.mark.parametrize(
    ("name", "files", "old", "new", "changed"),
    [
        ("cython", "Cython/Build/*.py", r"\bparse_dependencies\b", "scan", "parse_dependencies"),
        ("cython", "Cython/*/Main.py", r"(?<![.\w])run_pipeline\(", "run_one(", "run_pipeline"),
        ("cython", "Cython/*/*.py", r"\bfrom_options\b", "of_options", "Context.from_options"),
        ("cython", "Cython/Build/Dependencies.py", "source_filename", "file", "parse_dependencies"),
        ("setuptools", "setuptools/**/*.py", r"\bbuild_extensions\b", "build_all", "build_ext"),
        ("setuptools", "setuptools/**/*.py", r"\bcopy_file\b", "copy_one", "copy_file"),
    ],
)
def test_a_name_that_is_gone_or_has_other_parameters(
    wheelweld, sample, tmp_path, name, files, old, new, changed
):
    project = sample("cython-pxd")
    require_changed(project, tmp_path, name, files, old, new)
    (line,) = build_and_edit(wheelweld, project)
    assert re.search(rf"(?i){name} [\d.]+ has changed \S*{changed}", line)


@slow
@pytest.mark.parametrize(
    ("files", "old", "new", "said"),
    [
        ("Cython/*/*.py", r"\bnum_errors\b", "error_count", "Main.run_pipeline"),
        ("Cython/Build/Dependencies.py", r"\.values\b(?!\()", ".settings", "the build failed"),
    ],
    ids=["compiling", "scanning"],
)
def test_a_change_that_shows_only_as_a_failure(wheelweld, sample, tmp_path, files, old, new, said):
    project = sample("cython-pxd")
    require_changed(project, tmp_path, "cython", files, old, new)
    (line,) = build_and_edit(wheelweld, project)
    assert said in line


@slow
@pytest.mark.parametrize(
    ("cython", "setuptools"),
    [
        (CYTHON.oldest_tested, SETUPTOOLS.oldest_tested),
        (CYTHON.newest_tested, SETUPTOOLS.newest_tested),
    ],
    ids=["oldest", "newest"],
)
def test_the_tested_releases_are_hooked(wheelweld, sample, cython, setuptools):
    project = sample("cython-pxd")
    for name, (major, minor) in {"cython": cython, "setuptools": setuptools}.items():
        edit(project / "pyproject.toml", f'"{name}"', f'"{name}=={major}.{minor}.*"')
    assert build_and_edit(wheelweld, project) == []
    log = max(wheelweld.cache.glob("v*/builds/*/build.log"), key=lambda f: f.stat().st_mtime_ns)
    assert "build_wheel" not in log.read_text()  # the edit needed no backend


def test_no_other_module_names_a_module_of_theirs():
    private = re.compile(r"""(import |["'])(Cython|setuptools|distutils|wheel)\.\w""")
    files = Path(buildhooks.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["adapters.py"]
