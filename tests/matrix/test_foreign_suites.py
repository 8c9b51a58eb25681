"""Modes that run another project's suite against the wheels."""

import pytest

from support.projects import write
from wheelweld.testing.jobs.verdict import match_known_failures
from wheelweld.testing.suites import SuiteRun

slow = pytest.mark.tier("slow")

THEIRS = """
import os, pytest, demo.built

def test_uses_ours():
    assert demo.built.MAJOR == 13

@pytest.mark.parametrize("size", [1, 2])
def test_broken(size):
    if os.environ.get("CRASH"):
        os._exit(1)
    assert size == 0

def test_mended():
    pass
"""
KNOWN = {"test_it.py::test_broken": "their bug", "test_mended": "an old bug"}


@pytest.fixture
def run(demo):
    files = {"theirs/tests/__init__.py": "", "theirs/tests/test_it.py": THEIRS}
    demo.publish("theirs", "1.0", files=files)

    def run(suite, *arguments, **row):
        demo.modes["theirs"] = {"requires": "theirs", "suites": {"their-project": suite}}
        return demo.run({"MODE": "theirs", **row}, *arguments)

    return run


def test_their_tests_run_in_place_of_ours_and_known_failures_are_excused(demo, run):
    job = run({"tests": "theirs.tests", "known-failures": KNOWN})
    assert job["ok"], demo.stderr
    broken = "theirs/tests/test_it.py::test_broken"
    assert job["suites"] == {
        "their-project": {
            "passed": 2,
            "failed": 0,
            "skipped": 0,
            "now_passing": ["test_mended"],
            "known_failures": {f"{broken}[1]": "their bug", f"{broken}[2]": "their bug"},
        }
    }
    assert len(list(demo.report("their-project").iter("testcase"))) == 4
    assert not (demo.root / "seen.json").exists()


@slow
@pytest.mark.parametrize(
    ("suite", "row", "cause"),
    [
        ({"known-failures": {"test_broken[1]": "x"}}, {}, "the tests of their-project failed"),
        ({"known-failures": KNOWN}, {"ENV": {"CRASH": "1"}}, "the tests of their-project failed"),
        ({"known-failures": {"*": "x"}, "tests": "theirs.absent"}, {}, "their-project failed"),
        ({"known-failures": KNOWN, "arguments": "-k broken"}, {}, "no test of the suite"),
        ({"arguments": "-k nothing"}, {"GPU": "l4"}, "no test of the suite"),
    ],
)
def test_what_no_known_failure_excuses(run, suite, row, cause):
    assert cause in run({"tests": "theirs.tests", **suite}, "--no-gpu", **row)["error"]


@slow
def test_a_command(demo, run):
    write(demo.root, {"ci/theirs.py": "import sys, theirs, demo.built; sys.exit(int(sys.argv[1]))"})
    assert run({"command": "python {project}/ci/theirs.py 0"})["tests"]["passed"] == 1
    job = run({"command": ["python", "{project}/ci/theirs.py", "5"]})
    assert job["failed_tests"] == [{"suite": "their-project", "test": "(whole suite)"}]
    assert demo.report("their-project").find(".//failure") is not None
    assert "there is no such program" in run({"command": "no-such-program"})["error"]


@slow
def test_a_command_that_runs_pytest_is_judged_test_by_test(run):
    job = run({"command": "pytest --pyargs theirs.tests", "known-failures": KNOWN})
    assert (job["ok"], job["tests"]["passed"]) == (True, 2)
    assert "no test of" in run({"command": "pytest --pyargs theirs.tests -k nothing"})["error"]


@slow
def test_numba_cudas_own_tests_get_the_fixture_that_its_wheel_lacks(demo):
    suite = {"tests": "numba.cuda.tests.cudapy.test_typeinfer", "arguments": "-k TestUnify"}
    requires = ["cffi", "filecheck", "numpy<2.4"]
    demo.modes["theirs"] = {"requires": requires, "suites": {"numba-cuda": suite}}
    job = demo.passes({"MODE": "theirs", "CUDA_VER": "12.9.1", "NUMBA_CUDA": "0.30.4"})
    assert job["suites"]["numba-cuda"]["passed"] > 2


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("pkg/test_a.py::TestB::test_c[x-1]", True),
        ("test_a.py", True),
        ("TestB::test_c", True),
        ("test_*.py::*[x-*]", True),
        ("a.py", False),
        ("TestB::test_", False),
        ("test_c[x-2]", False),
    ],
)
def test_a_known_failure_matches_whole_parts_of_an_id(pattern, matches):
    known = match_known_failures(
        SuiteRun("x", {"pkg/test_a.py::TestB::test_c[x-1]": "failed"}), {pattern: "x"}
    )
    assert (bool(known.excused), known.unmatched) == (matches, [] if matches else [pattern])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"MODE": "nightly-numba-cuda", "GPU": "l4"}, "needs a GPU, and has no CPU part"),
        ({"MODE": "nightly-numba-cuda"}, "give the job a GPU"),
        ({"MODE": "nightly-pytorch"}, "the job has none"),
        ({"MODE": "nightly-numba-cuda-mlir"}, "does not know what MODE"),
        ({"MODE": "nightly-cuda-core"}, "does not know what MODE"),
    ],
)
def test_a_mode_of_cuda_python_that_cannot_mean_what_it_does_there_is_refused(demo, row, cause):
    demo.modes["nightly-numba-cuda"] = {"requires": "numpy<2.5"}  # adds to the mode, and no more
    assert cause in demo.run(row, "--no-gpu")["error"]
