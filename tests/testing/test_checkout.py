"""`wheelweld test` as one pytest in the checkout."""

import json
import queue
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from uv import find_uv_bin

from support.git import commit_all, git
from support.projects import Wheelweld, copy_project, edit, write
from support.watching import watching
from wheelweld.config.project import load_package
from wheelweld.files import sha256
from wheelweld.git import make_ignored_folder
from wheelweld.testing.checkout import originals_of
from wheelweld.testing.junit import RunReport, join_reports
from wheelweld.testing.suites import SuiteRun

slow = pytest.mark.tier("slow")
FAILING = "libs/native/tests/test_native.py::test_name"


@pytest.fixture
def workspace(tmp_path):
    root = copy_project(tmp_path / "a workspace", "uv-workspace")
    lock = [find_uv_bin(), "lock", "-q", "-Psix==1.16.0", "--python", sys.executable]
    subprocess.run(lock, cwd=root, check=True)
    commit_all(root)
    return root


@slow
def test_a_workspace_is_tested_as_by_one_pytest(workspace, tmp_path):
    wheelweld = Wheelweld(tmp_path)

    def test(*arguments, status):
        return wheelweld.run("test", "--dev", *arguments, cwd=workspace, status=status)

    reports = "--junitxml", "out.xml", "--cov", "native", "--cov-report=xml", "--cov-fail-under=100"
    said = test(*reports, status=1).stderr
    assert re.findall(r"^FAILED (\S+)", said, re.M) == [FAILING]
    assert "\nlibs/native/src/native/__init__.py:6: ValueError" in said
    assert re.findall(r"- (native under \w+) -", said) == ["native under cu12"]
    assert "Required test coverage of 100% reached" in said
    cases = ElementTree.parse(workspace / "out.xml").iter("testcase")
    assert {f"{c.get('classname')}.{c.get('name')}": len(c) for c in cases} == {
        "cu12.libs.native.tests.test_native.test_name": 1,
        "cu12.libs.native.tests.test_native.test_requirements": 0,
        "cu13.libs.native.tests.test_native.test_name": 0,
        "cu13.libs.native.tests.test_native.test_requirements": 0,
    }
    (measured,) = ElementTree.parse(workspace / "coverage.xml").iter("class")
    assert measured.get("filename") == "libs/native/src/native/__init__.py"
    assert measured.get("line-rate") == "1"  # though each major misses a line
    left = git(workspace, "status", "--short").split()[1::2]
    assert left == [".coverage", "coverage.xml", "out.xml"]

    assert "= 1 failed in" in test("--lf", "native", "--under=12", status=1).stderr
    done = test("-q", FAILING, "--under", "13", "-pno:cacheprovider", "--strict-config", status=0)
    assert (done.stdout, done.stderr.splitlines()[1][:8]) == ("", "1 passed")


ONLY_13 = """
import os, pytest

if os.environ["WHEELWELD_CUDA_MAJOR"] == "12":
    pytest.skip(allow_module_level=True)

def test_it(): pass
"""


@slow
def test_a_selection_may_be_empty_under_one_variant_but_not_under_all(sample, tmp_path):
    project = write(sample("pure"), {"tests/test_it.py": ONLY_13, "tests/test_empty.py": ""})
    edit(project / "pyproject.toml", "[project]", "[tool.wheelweld]\nper-major = true\n[project]")
    wheelweld = Wheelweld(tmp_path)
    done = wheelweld.run("test", "tests/test_it.py", "--json", cwd=project)
    assert [one["tests"] for one in json.loads(done.stdout)["results"]] == ["skipped", "passed"]
    for selection in ("-kmisspelt", "tests/test_empty.py", "--ignore=tests/test_it.py"):
        said = wheelweld.run("test", selection, cwd=project, status=1).stderr
        assert "error: no test was selected" in said


@slow
def test_a_pytest_that_does_not_start_under_one_variant_is_in_the_junit_report(sample, tmp_path):
    files = {
        "tests/conftest.py": "import os\nassert os.environ['WHEELWELD_CUDA_MAJOR'] == '13'",
        "tests/test_it.py": "def test(): pass",
    }
    project = write(sample("pure"), files)
    edit(project / "pyproject.toml", "[project]", "[tool.wheelweld]\nper-major = true\n[project]")
    Wheelweld(tmp_path).run("test", "--junitxml=out.xml", cwd=project, status=1)
    suites = ElementTree.parse(project / "out.xml").getroot()
    counts = [(suite.get("name"), suite.get("failures")) for suite in suites]
    assert counts == [("pure cu12", "1"), ("pure cu13", "0")]


SRC_LAYOUT = {
    "src/pure/__init__.py": """
        '''
        >>> "site-packages" in __file__
        True
        '''
        """,
    "src/unshipped.py": "",
    "helpers/helper.py": "",
    "tests/a/test_it.py": """
        import helper, pure
        def test(): assert "site-packages" in pure.__file__
        """,
    "tests/b/test_it.py": """
        import importlib.util
        def test(): assert not importlib.util.find_spec("unshipped")
        """,
    "pytest.ini": "[pytest]\naddopts = --import-mode=importlib\npythonpath = src helpers",
}


@slow
def test_pytests_settings_hold_and_yet_the_wheel_is_what_is_tested(sample, tmp_path):
    project, wheelweld = write(sample("pure"), SRC_LAYOUT), Wheelweld(tmp_path)
    (project / "pure.py").unlink()

    def test(*arguments, status=0):
        return wheelweld.run("test", "--cuda=13", *arguments, cwd=project, status=status).stderr

    assert "= 2 passed in" in test()
    doctests = "--doctest-modules", "src/pure"
    assert "imported pure from its source" in test(*doctests, status=1)
    assert "= 1 passed in" in test(*doctests, "--import-mode=prepend")
    assert "import file mismatch" in test("--import-mode=prepend", status=1)  # two of one name


@slow
def test_a_package_below_a_namespace_is_not_tested_from_its_source(sample, tmp_path):
    files = {
        "src/acme/core/__init__.py": "",
        "src/acme/core/inner.py": "'''>>> 'site-packages' in __file__\nTrue\n'''",
        "tests/acme/core/__init__.py": "",
        "tests/acme/core/test_it.py": "def test(): import acme.core.inner",
    }
    project, wheelweld = write(sample("pure"), files), Wheelweld(tmp_path)
    edit(
        project / "pyproject.toml", "[project]", "[tool.flit.module]\nname = 'acme.core'\n[project]"
    )

    def test(*arguments, status=0):
        return wheelweld.run("test", "--cuda=13", *arguments, cwd=project, status=status).stderr

    assert "= 1 passed in" in test()
    (project / "tests/acme/core/__init__.py").unlink()  # pytest would call two packages `core`
    assert "imported acme.core from its source" in test("--doctest-modules", "src/acme", status=1)
    assert "= 2 passed in" in test("--doctest-modules", "--pyargs", "acme.core")


@slow
def test_a_package_whose_asserts_pytest_rewrites_is_the_installed_one(sample, tmp_path):
    files = {
        "conftest.py": "import pytest\npytest.register_assert_rewrite('pure')",
        "tests/test_it.py": "def test(): assert 'site-packages' in __import__('pure').__file__",
    }
    Wheelweld(tmp_path).run("test", "--cuda=13", cwd=write(sample("pure"), files))


FIXTURE = """
import ctypes, os, pathlib

def test_fixture():
    built = ctypes.CDLL(pathlib.Path(__file__).with_name("fixture.so"))
    assert built.major() == int(os.environ["WHEELWELD_CUDA_MAJOR"])
"""


@slow
def test_test_setup_builds_the_fixtures_under_each_major(sample, tmp_path):
    source = "#include <cuda.h>\nint major(void) { return CUDA_VERSION / 1000; }"
    rule = "fixture.so: fixture.c\n\tcc -shared -fPIC -o $@ $<\n"
    files = {"tests/fixture.c": source, "tests/Makefile": rule, "tests/test_it.py": FIXTURE}
    project, wheelweld = write(sample("pure"), files), Wheelweld(tmp_path)
    setting = '[tool.wheelweld]\nper-major = true\ntest-setup = "make -C tests"\n[project]'
    edit(project / "pyproject.toml", "[project]", setting)
    results = json.loads(wheelweld.run("test", "--json", cwd=project).stdout)["results"]
    assert [result["tests"] for result in results] == ["passed", "passed"]
    assert not list(project.rglob("*.so"))

    edit(project / "tests/fixture.c", "/ 1000", "/ 100")
    said = wheelweld.run("test", "--under=12", cwd=project, status=1).stderr
    assert "\ntests/test_it.py:5: AssertionError" in said
    assert "FAILED tests/test_it.py::test_fixture - " in said

    write(project, {"tests/test_skip.py": "import pytest\ndef test(): pytest.skip()"})
    arguments = "--under=12", "--rootdir=.", "--junitxml=out.xml"
    said = wheelweld.run("test", *arguments, cwd=project, status=1).stderr
    assert "FAILED tests/test_it.py::test_fixture - " in said
    assert next(ElementTree.parse(project / "out.xml").iter("skipped")).text.startswith("tests/")

    write(project, {"tests/fixture.c": "#error broken"})
    said = wheelweld.run("test", "--under=12", cwd=project, status=1).stderr
    assert re.search(r"(?s)test-setup exited with status 2 under cu12:.*#error broken", said)


@slow
def test_what_a_round_writes_does_not_start_the_next(sample, tmp_path):
    test = "def test_it(): open('written.txt', 'w').close()"
    project = write(sample("pure"), {"tests/test_it.py": test})
    arguments = "test", "--cuda=13", "--junitxml=out.xml"
    with watching(Wheelweld(tmp_path), *arguments, cwd=project) as rounds:
        assert rounds.line().startswith("round 1: pure cu13 passed")
        write(project, {"tests/test_it.py": f"{test}; 1 / 0"})
        assert rounds.line().startswith("round 2, tests/test_it.py: pure cu13 failed")
        with pytest.raises(queue.Empty):
            rounds.line(timeout=3)


@slow
def test_a_round_that_ends_in_an_error_reports_it_and_waits(sample, tmp_path):
    files = {"pure.py": "1 / 0", "tests/test_it.py": "def test(): pass", "out.xml": "<earlier/>"}
    project = write(sample("pure"), files)
    arguments = "test", "--cuda=13", "--junit-xml", "out.xml"
    with watching(Wheelweld(tmp_path), *arguments, cwd=project) as rounds:
        assert rounds.line().startswith("round 1: failed")
        (error,) = ElementTree.parse(project / "out.xml").iter("error")
        assert "ZeroDivisionError" in error.text
        with pytest.raises(queue.Empty):
            rounds.line(timeout=3)


def test_the_junit_report_is_written_through_a_link(tmp_path):
    (tmp_path / "link.xml").symlink_to("out.xml")
    join_reports([], tmp_path / "link.xml")
    assert ElementTree.parse(tmp_path / "out.xml").getroot().tag == "testsuites"


def test_an_installed_file_is_traced_to_the_checkouts(tmp_path):
    names = ["src/demo/__init__.py", "src/demo/sub/__init__.py", "tests/demo/__init__.py"]
    write(tmp_path, dict.fromkeys(names, "") | {"src/demo/version.py": "unset"})
    members = ["demo.cu12/__init__.py", "demo.cu13/sub/__init__.py", "demo.cu12/version.py"]
    digests = dict.fromkeys(members, sha256(tmp_path / names[0]))
    found = originals_of(digests, load_package(tmp_path), sorted(tmp_path.rglob("*.py"))[::-1])
    assert dict(found) == {members[0]: tmp_path / names[0], members[1]: tmp_path / names[1]}


def test_a_run_that_died_and_an_error_are_in_the_junit_report(tmp_path):
    died = SuiteRun("demo", {"test_a.py::test": "failed"})
    run = RunReport("demo", "cu12", tmp_path.relative_to(tmp_path), tmp_path / "none.xml", died)
    join_reports([run], tmp_path / "out.xml", "cu13 does not import")
    suites = ElementTree.parse(tmp_path / "out.xml").getroot()
    counts = [(suite.get("name"), suite.get("failures"), suite.get("errors")) for suite in suites]
    assert counts == [("demo cu12", "1", "0"), ("wheelweld", "0", "1")]


def test_git_ignores_an_output_folder_unless_it_is_the_users(tmp_path):
    commit_all(write(tmp_path, {"theirs/kept": ""}))
    for name in ("ours", "theirs"):
        make_ignored_folder(tmp_path / name)
        (tmp_path / name / "new.whl").touch()
    assert git(tmp_path, "status", "--short") == "?? theirs/new.whl\n"
