"""`wheelweld run` in another project, with real bindings and toolkits from the index.

The torch, the driver and nvidia-smi here are stand-ins. test_nightly_jobs.py runs real torch.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from wheel.wheelfile import WheelFile

from support.jobs import FLOORS, HERE, PYTHON, torch_files
from support.projects import write
from support.wheels import make_wheel

slow = pytest.mark.tier("slow")

DRIVER = """
#include <string.h>
int cuInit(int flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 13020; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Stand-in"); return 0; }
int cuDeviceGetPCIBusId(char *id, int size, int device) { strcpy(id, "0000:3B:00.0"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 8 : 0; return 0; }
"""  # noqa: E501
NVIDIA_SMI = """#!/bin/sh
query="--query-gpu=driver_version,driver_model.current --format=csv,noheader"
test "$*" = "--id=0000:3B:00.0 $query" && echo "580.65.06, [N/A]"
"""


def test_the_cpu_part_of_a_job_under_the_major_that_it_names(demo, monkeypatch):
    monkeypatch.setenv("CUDA_PATH", "/somewhere/else")
    monkeypatch.setenv("WHEELWELD_CUDA_MAJOR", "13")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k nothing")
    row = {"CUDA_VER": "12.6.3", "GPU": "l4", "PER_THREAD_STREAM": "1", "ENV": {"SAY": "$(a) 'b"}}
    job = demo.passes(row, "--no-gpu")
    assert job["cpu_part_only"]
    assert job["tests"] == {"passed": 1, "failed": 0, "skipped": 1}
    assert job["loaded"]["toolkit"] == "12.6.3 (wheels)"
    assert job["loaded"]["cuda-bindings"].startswith("12.9.")  # the floor wins over the minor
    assert "2 of them from the CUDA 12 build" in job["loaded"]["demo"]
    assert (demo.seen["major"], demo.seen["SAY"]) == (12, "$(a) 'b")
    assert demo.seen["CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"] == "1"
    assert not demo.seen.keys() & {"CUDA_PATH", "WHEELWELD_CUDA_MAJOR", "WHEELWELD_REQUIRE_GPU"}
    names = [case.get("name") for case in demo.report("demo").iter("testcase")]
    assert names == ["test_record", "test_skipped"]


@slow
def test_a_job_keeps_pytests_settings_and_still_tests_the_wheel(demo):
    files = {
        "pytest.ini": "[pytest]\npythonpath = . helpers",
        "helpers/helper.py": "",
        "demo/__init__.py": "raise ImportError('the source')",
        "tests/test_helper.py": "import demo, helper\ndef test(): pass",
    }
    write(demo.root, files)
    assert demo.passes({})["tests"]["passed"] == 2


def test_a_package_with_no_tests_fails_the_job_unless_it_says_so(demo):
    (demo.root / "tests").rename(demo.root / "testing")
    assert "no test ran for demo" in demo.run({})["error"]
    with (demo.root / "pyproject.toml").open("a") as pyproject:
        pyproject.write("\ntest-paths = []")
    assert demo.passes({})["tests"] == {"passed": 0, "failed": 0, "skipped": 0}


def test_a_failure_prints_the_command_that_reproduces_it(demo):
    job = demo.run({"ENV": {"FAIL": "yes"}})
    assert job["error"] == "the tests of demo failed"
    assert demo.seen["major"] == 13
    assert demo.report("demo").find(".//failure") is not None
    command = shlex.split(demo.stderr.rpartition("to reproduce: ")[2])
    assert command == ["wheelweld", "run", demo.id, "--replay", "test-results"]
    assert job["failed_tests"] == [{"suite": "demo", "test": "tests/test_demo.py::test_record"}]


@pytest.mark.parametrize(
    ("row", "arguments", "cause"),
    [
        ({"GPU": "l4"}, [], "the job needs a GPU, and this machine has none\n  fix: give --no-gpu"),
        ({"PLATFORM": "linux-64" if HERE == "win-64" else "win-64"}, [], "this machine is"),
        ({"PY_VER": "3.99"}, [], "Python 3.99 is not installed"),
        ({"PY_VER": "3.99"}, ["--python", sys.executable], f"--python is {PYTHON}"),
        ({"CUDA_VER": "14.0.0"}, [], "has no build for CUDA 14, only 12, 13"),
        ({"MODE": "fuzz"}, [], "does not know what MODE fuzz tests"),
        ({}, ["--wheels", "tests"], "tests has no wheel of demo"),
        ({}, ["--wheels", "gone"], "no such folder"),
        ({}, ["--wheels", "cu12"], "has no build for CUDA 13, only 12"),
        ({}, ["--wheels", "plain"], "does not say which CUDA major"),
    ],
)
def test_a_job_that_cannot_start_fails_and_leaves_a_report(demo, row, arguments, cause):
    assert cause in demo.run(row, *arguments)["error"]
    assert cause in demo.report("_job").find(".//failure").text


def test_with_no_way_to_torchs_index_the_other_routes_are_named(demo, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    error = demo.run({"TORCH_VER": "99.0", "TORCH_CUDA": "cu130"})["error"]
    assert "99.0" in error
    assert "give --python an interpreter that has this torch" in error


def test_a_wheel_is_never_guessed(demo):
    make_wheel(demo.wheels, {}, name="demo", version="0.8", tag="cp39-cp39-macosx_11_0_arm64")
    make_wheel(demo.wheels, {}, name="demo", version="0.9")
    error = demo.run({})["error"]
    assert "more than one wheel of demo fits" in error
    assert "demo-0.9" in error
    assert "demo-0.8" not in error


def test_a_damaged_wheel_is_an_error_and_no_traceback(demo):
    (wheel,) = demo.wheels.iterdir()
    wheel.write_bytes(wheel.read_bytes()[:100])
    assert wheel.name in demo.run({})["error"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([f"{HERE}-py{PYTHON}-cu13.0.2-t4"], 2, f"did you mean {HERE}-py{PYTHON}-cu13.0.2-l4?"),
        (["--all"], 2, "--all needs a workflow"),
        (["--all", "--workflow=nightly"], 1, "1 not run: the job needs a GPU"),
        (["--all", "--workflow=nightly", "--packages=demi"], 2, "did you mean 'demo'?"),
    ],
)
def test_nothing_to_run(demo, arguments, status, cause):
    demo.declare({"GPU": "l4"})
    result = demo.cli("run", *arguments)
    assert result.status == status
    assert cause in result.error


@slow
def test_all_runs_what_fits_once_and_goes_on_after_a_failure(demo):
    rows = [{"MODE": "never"}, {"GPU": "l4"}, {"GPU": "t4"}, {"PY_VER": "3.99"}]
    skipped, l4, _, absent = demo.declare(*rows)
    result = demo.cli("run", "--all", "--workflow=nightly", "--wheels=wheels", "--no-gpu", "--json")
    report = json.loads(result.out)
    assert [(job["id"], job["ok"]) for job in report["jobs"]] == [(skipped, False), (l4, True)]
    assert "no test ran" in report["jobs"][0]["error"]
    assert report["not_run"] == {absent: "Python 3.99 is not installed"}
    assert result.status == 1


@slow
@pytest.mark.parametrize(("bindings", "at_the_floor"), [("floor", True), ("newest", False)])
def test_the_floor_and_the_newest_bindings(demo, bindings, at_the_floor):
    version = demo.passes({"BINDINGS": bindings})["loaded"]["cuda-bindings"]
    assert version == FLOORS[13] if at_the_floor else not version.startswith("13.0.")


@slow
def test_a_local_toolkit_is_of_the_rows_version_whatever_the_machine_has(demo, monkeypatch):
    (demo.root / "own/include").mkdir(parents=True)
    (demo.root / "own/include/cuda.h").write_text("#define CUDA_VERSION 13020\n")
    monkeypatch.setenv("CUDA_PATH", str(demo.root / "own"))
    demo.passes({"LOCAL_CTK": "1"})
    header = Path(demo.seen["CUDA_PATH"], "include/cuda.h")
    assert "#define CUDA_VERSION 13000" in header.read_text(encoding="utf-8")
    demo.passes({"LOCAL_CTK": "1", "CUDA_VER": "13.2"})
    assert demo.seen["CUDA_PATH"] == str(demo.root / "own")


@slow
def test_the_other_majors_module_fails_the_job_before_any_test(demo):
    demo.weld(
        init="import importlib.util as u, sys\n"
        "spec = u.spec_from_file_location('demo.built', __path__[0][:-2] + '12/built.py')\n"
        "sys.modules['demo.built'] = u.module_from_spec(spec)"
    )
    assert "demo.cu12/built.py, which is not the wheel's CUDA 13 build" in demo.run({})["error"]
    assert not (demo.root / "seen.json").exists()


@slow
def test_torchs_own_pins_win(demo):
    pins = ["cuda-bindings==13.0.3", "cuda-toolkit[cudart]==13.0.2"]
    make_wheel(
        demo.wheels,
        torch_files("2.10.0+cu130", "13.0"),
        name="torch",
        version="2.10.0+cu130",
        requires=pins,
    )
    make_wheel(demo.wheels, torch_files("2.10.0+cpu", None), name="torch", version="2.10.0+cpu")
    loaded = demo.passes({"CUDA_VER": "13.2", "TORCH_VER": "2.10", "TORCH_CUDA": "cu130"})["loaded"]
    assert loaded["torch"] == "2.10.0+cu130 (cu130)"
    assert loaded["cuda-bindings"] == "13.0.3"
    assert loaded["toolkit"] == "13.0.2 (wheels, as torch pins them)"


@slow
def test_a_layered_job_uses_that_torch_checks_its_build_and_changes_nothing(demo):
    base = demo.root / "base"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", base], check=True)
    python = base / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    torch = make_wheel(demo.root, torch_files("99.0.0", None), name="torch", version="99.0.0")
    with WheelFile(torch) as wheel:
        wheel.extractall(next(base.rglob("site-packages")))
    before = set(base.rglob("*.py"))
    demo.weld(requires=["torch>=99"])

    def run(version, build):
        return demo.run({"TORCH_VER": version, "TORCH_CUDA": build}, "--python", python)

    assert run("99.0", "cpu")["ok"], demo.stderr
    assert "for CUDA 13.0, not 99.0.0 for the CPU" in run("99.0", "cu130")["error"]
    assert "--python has 99.0.0" in run("2.9.1", "cpu")["error"]
    assert set(base.rglob("*.py")) == before


@pytest.fixture
def run_on_gpu(demo):
    if sys.platform != "linux":
        pytest.skip("the stand-in driver is a Linux library")
    compile_driver = ["g++", "-xc", "-shared", "-fPIC", "-o", "libcuda.so.1", "-"]
    subprocess.run(compile_driver, input=DRIVER, text=True, check=True)
    (demo.root / "nvidia-smi").write_text(NVIDIA_SMI)
    (demo.root / "nvidia-smi").chmod(0o755)
    env = os.environ | {"LD_LIBRARY_PATH": str(demo.root)}
    env["PATH"] = f"{demo.root}:{env['PATH']}"

    def run(*arguments):
        command = [sys.executable, "-m", "wheelweld", "run", *arguments, "--wheels=wheels"]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


def test_a_gpu_job_runs_the_gpu_tests_on_its_own_driver(demo, run_on_gpu):
    with (demo.root / "pytest.ini").open("a") as settings:
        settings.write('\naddopts = -m "not gpu"')
    job_id, other = demo.declare({"GPU": "l4", "DRIVER": "580.65"}, {"GPU": "l4", "DRIVER": "590"})
    done = run_on_gpu("--all", "--workflow=nightly")
    assert done.returncode == 0, done.stderr
    assert "gpu: Stand-in\n  driver: 580.65.06\n  python" in done.stdout
    *_, ran, not_run = done.stdout.splitlines()
    assert ran.split() == [job_id, "passed", "2", "0", "1"]
    assert not_run == "  1 not run: the job is for driver 590, and this machine has 580.65.06"
    done = run_on_gpu(other)
    assert done.returncode == 1
    assert "the job is for driver 590" in done.stderr
