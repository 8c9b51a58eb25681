"""Where a package's tests are."""

import subprocess
import sys

import pytest

from support.projects import write
from wheelweld.config.project import load_package
from wheelweld.config.tested_paths import tested_paths as paths_of
from wheelweld.errors import WheelweldError

PROJECT = "[project]\nname = 'one'\n"
FOLDERS = ("tests", "more tests", "test", "src/one/tests")


@pytest.fixture
def package(tmp_path):
    tests = {f"{folder}/test_{n}.py": "def test(): pass" for n, folder in enumerate(FOLDERS)}
    write(tmp_path, {"two/tests/test_other.py": ""})
    return write(tmp_path.resolve() / "one", {"pyproject.toml": PROJECT, **tests})


def names(package):
    return [path.relative_to(package).as_posix() for path in paths_of(load_package(package))]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": f"{PROJECT}[tool.pytest.ini_options]\ntestpaths = ['test']"}, ["test"]),
        ({"pyproject.toml": f"{PROJECT}[tool.pytest.ini_options]\ntestpaths = 'test'"}, ["test"]),
        ({"pytest.ini": "[pytest]\ntestpaths =\n  tests\n  # a\n  'more tests'"}, FOLDERS[:2]),
        ({"setup.cfg": "[tool:pytest]\ntestpaths = src/**/tests gone"}, ["src/one/tests"]),
        ({"tox.ini": "[tox]\n", "setup.cfg": "[tool:pytest]\ntestpaths: test"}, ["test"]),
        (
            {"tox.ini": "[pytest]\ntestpaths = test", ".pytest.ini": "[pytest]\ntestpaths = m*"},
            ["more tests"],
        ),
    ],
)
def test_they_are_those_that_pytest_collects(package, files, expected):
    assert names(write(package, files)) == [*expected]
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q"]
    lines = subprocess.check_output(command, cwd=package, text=True).splitlines()
    assert [line.rpartition("/")[0] for line in lines if "::" in line] == [*expected]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ["tests"]),
        (
            {"pytest.ini": "[pytest]\ntestpaths = test src/*/tests", "src/one/setup.py": ""},
            ["test"],
        ),
        ({"pytest.toml": "[pytest]\ntestpaths = ['test']"}, ["test"]),
        ({"pyproject.toml": f"{PROJECT}[tool.pytest]\ntestpaths = ['test']"}, ["test"]),
        ({"../pytest.ini": "[pytest]\ntestpaths = */test two/tests"}, ["test"]),
        ({"../pytest.ini": "[pytest]\ntestpaths = two/tests ."}, ["tests"]),
        ({"../pytest.ini": "[pytest]\ntestpaths = one/test", "pytest.ini": ""}, ["tests"]),
        ({"../pytest.ini": "[pytest]\ntestpaths = one/test", "tox.ini": "[pytest]"}, ["tests"]),
        (
            {
                "pytest.ini": "[pytest]\ntestpaths = test",
                "pyproject.toml": f"{PROJECT}[tool.wheelweld]\ntest-paths = []",
            },
            [],
        ),
    ],
)
def test_the_nearest_settings_hold_as_far_as_they_are_of_this_package(package, files, expected):
    assert names(write(package, files)) == expected


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("pytest.ini", "testpaths = test", "not a valid INI file"),
        ("pytest.ini", "[pytest]\ntestpaths = 'test", "No closing quotation"),
        ("pytest.toml", "[pytest]\ntestpaths = 3", "no list of paths"),
    ],
)
def test_settings_that_cannot_be_read_are_refused(package, name, text, said):
    with pytest.raises(WheelweldError, match=f"(?s){name}.*{said}"):
        names(write(package, {name: text}))
