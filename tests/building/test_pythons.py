"""`--python` several times, and `all`."""

import json
import os
import sys

import pytest

from support.cache import conda_env
from support.projects import Built, Wheelweld, edit, write
from wheelweld.environments.pythons import find_pythons

RUNNING = "{}.{}".format(*sys.version_info)


@pytest.fixture
def other():
    return conda_env("python-3.14", "python=3.14") / "bin/python"


def wheels_of(wheelweld, project, *arguments, **variables):
    command = ["build", project, "--json", "--cuda", "13", "-o", wheelweld.home / "dist"]
    done = wheelweld.run(*command, *arguments, env={"CC": "gcc", "CXX": "g++", **variables})
    return [Built(entry) for entry in json.loads(done.stdout)["wheels"]]


def test_one_python_named_twice_is_one():
    assert [python.version for python in find_pythons([RUNNING, sys.executable])] == [RUNNING]


def test_a_python_that_is_missing_stops_all_before_any_build(wheelweld, c_project):
    said = wheelweld.refusal(c_project, "--python", RUNNING, "--python", "3.99")
    assert said.startswith("error: Python 3.99 is not installed")


@pytest.mark.tier("slow")
def test_cython_runs_once_and_the_bytes_are_those_of_a_build_alone(sample, tmp_path, other):
    project = sample("edit-loop")
    versions = f"cuda:\n  13: {{toolkit: '13.5'}}\npython: ['3.14', '{RUNNING}']\n"
    write(project, {"ci/versions.yml": versions})
    path = f"{os.environ['PATH']}:{other.parent}"

    first, second = wheels_of(Wheelweld(tmp_path / "both"), project, "--python=all", PATH=path)

    assert "-cp314-" in second.wheel.name
    assert (first.cythonized, second.cythonized, second.compiled) == (2, 0, 2)
    (alone,) = wheels_of(Wheelweld(tmp_path / "alone"), project, "--python", other, PATH=path)
    assert alone.wheel.read_bytes() == second.wheel.read_bytes()


@pytest.mark.tier("slow")
def test_a_kernel_is_compiled_once_and_the_bytes_are_those_of_a_build_alone(
    sample, tmp_path, other
):
    project, both = sample("kernel"), ["--dev", "--python", RUNNING, "--python", other]
    wheelweld = Wheelweld(tmp_path / "both")

    first, second = wheels_of(wheelweld, project, *both)
    (alone,) = wheels_of(Wheelweld(tmp_path / "alone"), project, "--dev", "--python", other)
    assert (first.compiled, second.compiled, alone.compiled) == (2, 1, 2)
    assert alone.wheel.read_bytes() == second.wheel.read_bytes()

    edit(project / "kernel.cu", "*out = 1", "*out = 2")
    assert [built.compiled for built in wheels_of(wheelweld, project, *both)] == [1, 0]


@pytest.mark.tier("slow")
def test_an_abi3_wheel_is_built_once_and_tested_under_each(wheelweld, c_project, other):
    abi3 = '"demo.c"], py_limited_api=True)], options={"bdist_wheel": {"py_limited_api": "cp311"}}'
    edit(c_project / "setup.py", '"demo.c"])]', abi3)
    write(c_project, {"tests/test_it.py": "def test_it(): assert __import__('demo').value"})
    both = ["--python", other, "--python", RUNNING]

    (built,) = wheels_of(wheelweld, c_project, *both)
    done = wheelweld.run("test", c_project, "--json", "--cuda", "13", *both)

    assert "-cp311-abi3-" in built.wheel.name
    results = [(result["python"], result["tests"]) for result in json.loads(done.stdout)["results"]]
    assert results == [(RUNNING, "passed"), ("3.14", "passed")]
