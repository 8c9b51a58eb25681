"""A job's lock, its replay, and naming what broke it. The dependencies are made to order."""

import json
import shlex
import subprocess
import tomllib

import pytest

from support.projects import snapshot, write

slow = pytest.mark.tier("slow")

TESTS = """
import os, pathlib, demo, weld_dep

def note(name):
    with open(os.environ["SEEN"], "a") as log:
        print(name, file=log)

def test_dep():
    note("dep")
    assert not hasattr(weld_dep, "BROKEN")

def test_ours():
    assert not hasattr(demo, "BROKEN")

def test_flaky():
    note("flaky")
    once = pathlib.Path(os.environ["SEEN"]).with_name("fail-once")
    if once.exists():
        once.unlink()
        assert False
"""


def names(tests):
    return [test["test"].rpartition("::")[2] for test in tests]


@pytest.fixture
def repo(demo):
    write(demo.root, {"tests/test_demo.py": TESTS})
    demo.publish("weld_dep", "1.0")
    demo.weld(requires=["weld-dep"])
    return demo


def test_the_printed_line_makes_the_failed_environment_again(repo):
    repo.publish("weld_dep", "2.0", "BROKEN = 1")
    failed = repo.run({})
    folder = repo.root / "test-results" / repo.id
    lock = tomllib.loads((folder / "pylock.toml").read_text())
    assert {p["name"]: p["version"] for p in lock["packages"]} == failed["installed"]
    assert failed["installed"]["weld-dep"] == "2.0"

    repo.publish("weld_dep", "3.0")
    repo.weld(init="BROKEN = 1")
    result = repo.cli(*shlex.split(failed["command"])[1:], "--json", "--keep")
    (again,) = json.loads(result.out)["jobs"]
    assert again["installed"] == failed["installed"]
    assert names(again["failed_tests"]) == ["test_dep"]

    assert f"to enter: {shlex.quote(again['enter'])}" in result.err
    code = (
        "import os, weld_dep as d; print(d.__version__, os.environ['WHEELWELD_TEST_CUDA_VERSION'])"
    )
    said = subprocess.check_output([again["enter"], "python", "-c", code], text=True)
    assert said.split() == ["2.0", "13.0.2"]


@slow
def test_a_replay_that_cannot_be_exact_is_refused_and_loses_nothing(repo):
    repo.passes({"GPU": "l4"}, "--no-gpu")
    before = snapshot(repo.root / "test-results")
    assert "needs a GPU" in repo.cli("run", repo.id, "--replay=test-results").error
    assert "no pylock.toml of this job" in repo.cli("run", repo.id, "--replay=tests").error
    assert "no such folder" in repo.cli("run", repo.id, "--blame=gone", "--no-gpu").error
    assert snapshot(repo.root / "test-results") == before

    good = repo.keep_results("moved elsewhere")
    repo.passes({"GPU": "l4"}, "--no-gpu", "--replay", good / repo.id)
    repo.weld(init="# other bytes", requires=["weld-dep"])
    (wheel,) = repo.wheels.iterdir()
    wheel.replace(good / repo.id / "wheels" / wheel.name)
    assert "Hash mismatch" in repo.run({"GPU": "l4"}, "--no-gpu", "--replay", good)["error"]


@slow
def test_one_of_twenty_changes_is_named_and_only_the_failed_test_is_rerun(repo, monkeypatch):
    others = [f"weld_{letter}" for letter in "abcefghijklmnopqrst"]
    repo.weld(requires=["weld-dep", *others])
    for version in ("1.0", "2.0"):
        for name in others:
            repo.publish(name, version)
        if version == "1.0":
            repo.passes({})
    repo.publish("weld_dep", "2.0", "BROKEN = 1")
    (repo.root / "seen.json").unlink()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(repo.root / "summary"))

    job = repo.run({}, "--blame=test-results")
    (culprit,) = job["culprits"]
    assert culprit["changes"] == [{"package": "weld-dep", "old": "1.0", "new": "2.0"}]
    assert names(culprit["tests"]) == ["test_dep"]
    for said in (repo.stderr, (repo.root / "summary").read_text()):
        assert "weld-dep 1.0 to 2.0 breaks this test" in said
    assert (len(job["changes"]), job["earlier"]) == (20, "passed")
    assert job["reruns"] <= 7  # one of them is for flakiness
    assert (repo.root / "seen.json").read_text().split().count("flaky") == 1

    # Each night needs only the results of the night before.
    repo.publish("weld_dep", "3.0")
    job = repo.passes({}, "--blame=test-results")
    assert job["earlier"] == "failed"
    assert {"package": "weld-dep", "old": "1.0", "new": "3.0"} in job["changes"]
    assert repo.cli("summary").out.startswith(f"fixed\n  job {repo.id}\n")


@slow
def test_our_own_wheel_packages_that_move_together_and_a_flaky_test(repo):
    repo.publish(
        "weld_dep", "1.1", "import weld_base as b; assert b.__version__ == '1'", ["weld-base==1"]
    )
    repo.publish("weld_base", "1")
    repo.passes({})
    good = repo.keep_results("good")
    repo.publish("weld_dep", "2.0", "from weld_base import BROKEN", ["weld-base==2"])
    repo.publish("weld_base", "2", "BROKEN = 1")
    repo.weld(init="BROKEN = 1", requires=["weld-dep"])
    (repo.root / "fail-once").touch()

    job = repo.run({}, "--blame", good)
    assert {c["summary"]: names(c["tests"]) for c in job["culprits"]} == {
        "a new build of demo 1.0 breaks this test": ["test_ours"],
        "weld-base 1 to 2 and weld-dep 1.1 to 2.0 together break this test": ["test_dep"],
    }
    assert names(job["flaky"]) == ["test_flaky"]
    assert not job["doubts"]


@slow
def test_a_release_that_only_lifted_a_cap_is_not_blamed(repo):
    repo.publish("weld_user", "1", requires=["weld-dep<2"])
    repo.weld(requires=["weld-user"])
    repo.passes({})
    repo.publish("weld_user", "2", requires=["weld-dep"])
    repo.publish("weld_dep", "2.0", "BROKEN = 1")
    (culprit,) = repo.run({}, "--blame=test-results")["culprits"]
    assert culprit["changes"] == [{"package": "weld-dep", "old": "1.0", "new": "2.0"}]
    assert culprit["prerequisites"] == [{"package": "weld-user", "old": "1", "new": "2"}]


@slow
def test_a_job_that_fails_before_its_tests_and_one_that_no_package_broke(repo):
    repo.weld(init="import weld_dep", requires=["weld-dep"])
    repo.passes({})
    good = repo.keep_results("good")
    broken = repo.publish("weld_dep", "2.0", "raise ImportError")
    (culprit,) = repo.run({}, "--blame", good)["culprits"]
    assert culprit["summary"] == "weld-dep 1.0 to 2.0 breaks the job"

    broken.unlink()
    repo.publish("weld_dep", "1.5")
    write(repo.root, {"tests/test_new.py": "def test_new(): assert False"})
    job = repo.run({}, "--blame=test-results")
    assert (job["culprits"], names(job["unexplained"])) == ([], ["test_new"])
    assert repo.cli("summary").out.startswith("still broken: no package is to blame")


@slow
def test_results_with_no_lock_are_nothing_to_compare_with(repo):
    (job_id,) = repo.declare({})
    write(repo.root, {f"old/{job_id}/_job.xml": "<testsuites/>"})
    assert repo.passes({}, "--blame=old")["doubts"] == [
        "old has no good run of this job to compare with"
    ]


@slow
@pytest.mark.parametrize("cap", ["package", "dependency", "constraint", None])
def test_latest_says_what_held_it_back(demo, monkeypatch, cap):
    for version, requires in (("9.4", []), ("9.5", ["weld-dep>=2"])):
        files = {"numba/__init__.py": "", "numba/cuda.py": "__file__ += '.numba_cuda'"}
        demo.publish("numba_cuda", version, requires=requires, files=files)
    demo.publish("weld_dep", "1.0")
    demo.publish("weld_dep", "2.0")
    demo.weld(requires={"package": ["numba-cuda<9.5"], "dependency": ["weld-dep<2"]}.get(cap, []))
    if cap == "constraint":
        write(demo.root, {"caps.txt": "numba-cuda<9.5"})
        monkeypatch.setenv("UV_CONSTRAINT", "caps.txt")
    (job_id,) = demo.declare({"NUMBA_CUDA": "latest"})
    said = demo.cli("run", job_id, "--wheels=wheels").out
    assert f"{job_id}  {'passed (held back)' if cap else 'passed'}  " in said
    if cap:
        (line,) = (line for line in said.splitlines() if "held back: " in line)
        assert "numba-cuda is 9.4, not the latest, 9.5: " in line
        causes = {"package": "demo requires numba-cuda<9.5", "dependency": "weld-dep<2"}
        assert causes.get(cap, "numba-cuda<9.5") in line


@slow
def test_a_mode_can_ask_for_pre_releases(repo):
    repo.publish("weld_dep", "2.0rc1")
    repo.modes["early"] = {"pre-releases": True}
    assert repo.passes({})["installed"]["weld-dep"] == "1.0"
    assert repo.passes({"MODE": "early"})["installed"]["weld-dep"] == "2.0rc1"


def stored(root, job_id, ok=False, earlier="passed", old=None, error="the tests of a failed"):
    tests = [{"suite": "a", "test": f"test_{job_id}"}]
    changes = [{"package": "numpy", "old": old, "new": "2.5.0"}]
    result = {"format": 1, "id": job_id, "ok": ok, "error": error, "loaded": {}, "earlier": earlier}
    result |= {"culprits": [{"changes": changes, "tests": tests}] if old else []}
    result |= {"flaky": [], "unexplained": [], "failed_tests": []}
    write(root, {f"test-results/{job_id}/result.json": json.dumps(result)})


def test_the_nights_table_has_one_row_for_each_culprit(demo, monkeypatch):
    (lost,) = demo.declare({})
    stored(demo.root, "a", old="2.3.5")
    stored(demo.root, "b", old="2.4.0")
    stored(demo.root, "c", earlier="failed", error="no GPU\n::error::x\n  fix: buy one")
    stored(demo.root, "d", ok=True, earlier="failed")
    stored(demo.root, "e", ok=True)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(demo.root / "summary"))
    result = demo.cli("summary", "--workflow=nightly", "--json")
    assert result.status == 1
    assert [tuple(row.values()) for row in json.loads(result.out)["rows"]] == [
        ("newly broken", "numpy 2.3.5 or 2.4.0 to 2.5.0", ["a", "b"], ["a: test_a", "a: test_b"]),
        ("still broken", "no GPU ::error::x", ["c"], []),
        ("no result", "the job did not finish", [lost], []),
        ("fixed", "", ["d"], []),
    ]
    assert "### 2 of 6 jobs passed" in (demo.root / "summary").read_text()
    assert "no results of" in demo.cli("summary", "tests").error
