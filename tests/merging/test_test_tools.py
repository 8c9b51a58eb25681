"""coverage, pytest and unittest say the same of a merged wheel as of each major's own."""

import json
import os
import re
import subprocess
import venv

import pytest

from support.cache import environment
from support.merging import Site, Trial

TEST = """\
    import unittest
    from .. import info
    class Case(unittest.TestCase):
        def test_major(self):
            assert info.MAJOR == EXPECTED
"""
PACKAGE = {
    "pkg/__init__.py": "from . import info",
    "pkg/info.py": '"""\n>>> MAJOR\n@MAJOR@\n"""\nMAJOR = @MAJOR@',
    "pkg/unused.py": "a = 1\n" * 40,
    "pkg/unused_too.py": {12: "a = 1\n" * 20, 13: "a = 1\n" * 10},
    "pkg/new/__init__.py": {13: "'''\n>>> 1\n1\n'''\na = 1"},
    "pkg/tests/__init__.py": "",
    "pkg/tests/conftest.py": "from .. import info",
    "pkg/tests/test_same.py": TEST.replace("EXPECTED", "info.MAJOR"),
    "pkg/tests/test_differs.py": TEST.replace("EXPECTED", "@MAJOR@"),
    "pkg/tests/test_new.py": {13: TEST.replace("EXPECTED", "13")},
}
SLOW = pytest.mark.tier("slow")
LAYOUTS = {"in place": {}, "whole": {"pkg/data.txt": "@MAJOR@"}}


@pytest.fixture(scope="module", params=LAYOUTS)
def trial(request, tmp_path_factory):
    return Trial(tmp_path_factory.mktemp("trial"), PACKAGE | LAYOUTS[request.param], compact=True)


def run(site, major, *arguments, status=0):
    words = [word.replace("SITE", str(site.folder)) for word in arguments]
    folder = site.folder.parent / "elsewhere"
    folder.mkdir(exist_ok=True)
    command = [environment("pytest", "coverage"), *words]
    env = site.environment(major)
    done = subprocess.run(command, env=env, cwd=folder, text=True, capture_output=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--source=pkg", (2, 73)),
        pytest.param("--source=SITE/pkg --omit=*/unused_too.py", (2, 53), marks=SLOW),
        pytest.param("--include=*/pkg/*", (2, 2), marks=SLOW),
    ],
)
def test_coverage_counts_the_same_lines(trial, tmp_path, options, expected):
    """In a real site-packages, where coverage measures only the folders of its source."""
    tools = next(environment("pytest", "coverage").parents[1].glob("**/site-packages"))
    (tmp_path / "use.py").write_text("import pkg")

    def totals(wheel, home):
        venv.create(home, symlinks=os.name != "nt")
        site = Site(next(home.glob("**/site-packages"))).install(wheel)
        python = next(home.glob("*/python.exe" if os.name == "nt" else "bin/python"))
        env = os.environ | {"PYTHONPATH": str(tools), "WHEELWELD_CUDA_MAJOR": "12"}
        words = [word.replace("SITE", str(site.folder)) for word in options.split()]
        for command in (["run", *words, "use.py"], ["json", "-q"]):
            subprocess.run([python, "-m", "coverage", *command], env=env, cwd=tmp_path, check=True)
        report = json.loads((tmp_path / "coverage.json").read_bytes())["totals"]
        return report["covered_lines"], report["num_statements"]

    assert totals(trial.inputs[0], tmp_path / "plain") == expected
    assert totals(trial.result.wheel, tmp_path / "merged") == expected


@pytest.mark.parametrize(
    ("major", "arguments", "passed"),
    [
        (12, "--doctest-modules --pyargs pkg", 3),
        (13, "--pyargs pkg.tests", 3),
        pytest.param(13, "--doctest-modules SITE/pkg", 5, marks=SLOW),
        pytest.param(12, "--pyargs pkg.tests.test_differs::Case", 1, marks=SLOW),
        pytest.param(12, "--import-mode=importlib --pyargs pkg", 2, marks=SLOW),
    ],
)
def test_pytest_finds_the_same_tests(trial, major, arguments, passed):
    assert f"\n{passed} passed" in run(
        trial.merged, major, "-m", "pytest", "-q", *arguments.split()
    )


@SLOW
def test_a_package_runs_pytest_on_its_own_folder(trial):
    code = "import pkg, pytest; raise SystemExit(pytest.main(['-q', *pkg.__path__]))"
    assert "\n2 passed" in run(trial.merged, 12, "-c", code)


@SLOW
def test_pytest_leaves_the_package_alone_in_other_peoples_tests(trial):
    test = trial.merged.folder.parent / "test_theirs.py"
    test.write_text("import pkg.info\ndef test_it(): assert '@pytest_ar' not in vars(pkg.info)")
    assert "\n1 passed" in run(trial.merged, 12, "-m", "pytest", "-q", str(test))


def test_a_wheel_with_no_tests_brings_no_plugin(tmp_path):
    files = {"pkg/__init__.py": "MAJOR = @MAJOR@"}
    assert "_wheelweld_pkg/_pytest.py" not in Trial(tmp_path / "a", files).names
    files["pkg/documented.py"] = "'''>>> 1'''"
    assert "_wheelweld_pkg/_pytest.py" in Trial(tmp_path / "b", files).names


@pytest.mark.parametrize(
    "where", ["pkg", "pkg.tests", "-s SITE/pkg -t SITE", "-s SITE/pkg/tests -t SITE", "-s SITE"]
)
def test_unittest_discovers_the_same_tests(trial, where):
    def found(site):
        printed = run(site, 12, "-m", "unittest", "discover", "-v", *where.split())
        return re.findall(r"\((\S+)\) \.\.\. ok", printed)

    assert found(trial.merged) == [
        f"pkg.tests.{module}.Case.test_major" for module in ("test_differs", "test_same")
    ]
