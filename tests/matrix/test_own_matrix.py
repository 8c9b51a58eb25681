"""What this repository's own matrix promises to test."""

import shutil
from itertools import product
from pathlib import Path

import pytest
from packaging.version import Version

from wheelweld.config.project import find_project
from wheelweld.matrix.filters import packages_of
from wheelweld.matrix.planning import plan_workflow
from wheelweld.matrix.reading import load_matrix
from wheelweld.matrix.rules import MACHINE_KEYS

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def own():
    return load_matrix(ROOT / "ci/test-matrix.yml")


@pytest.fixture(scope="module")
def nightly(own):
    return plan_workflow(own, "nightly").jobs


@pytest.fixture(scope="module")
def toolkits(own):
    return [cuda.toolkit for cuda in own.versions.cuda]


def seen(jobs, *keys):
    return {tuple(job[key] for key in keys) for job in jobs}


def test_a_release_tests_every_wheel_under_every_major(own, toolkits):
    jobs = plan_workflow(own, "release").jobs
    built = set(product(own.versions.platforms, own.versions.pythons, toolkits))
    assert seen(jobs, "PLATFORM", "PY_VER", "CUDA_VER") == built


def test_a_pull_request_tests_every_wheel(own):
    jobs = plan_workflow(own, "pull-request").jobs
    built = set(product(own.versions.platforms, own.versions.pythons))
    assert seen(jobs, "PLATFORM", "PY_VER") == built


def test_each_generation_of_torch_runs_on_each_os_with_and_without_cuda(nightly):
    def generation(job):
        return sum(Version(job["TORCH_VER"]) >= Version(since) for since in ("2.11", "2.14"))

    found = {(generation(j), j.os, j["TORCH_CUDA"] == "cpu") for j in nightly if j["TORCH_VER"]}
    assert found == set(product((0, 1, 2), ("linux", "windows"), (False, True)))


def test_numba_cuda_runs_on_every_major(nightly, toolkits):
    assert {job["CUDA_VER"] for job in nightly if job["NUMBA_CUDA"]} == set(toolkits)


def test_the_floor_and_the_newest_bindings_run_on_every_major(nightly, toolkits):
    assert seen(nightly, "BINDINGS", "CUDA_VER") >= set(product(("floor", "newest"), toolkits))


def test_per_thread_streams_run_on_each_os(nightly):
    variable = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"
    systems = {job.os for job in nightly if job.variables.get(variable) == "1" and job["GPU"]}
    assert systems == {"linux", "windows"}


def test_libraries_are_looked_for_in_every_platforms_wheels_from_linux(own, nightly, toolkits):
    jobs = [job for job in nightly if job["MODE"] == "libraries"]
    targets = {(job.variables["WELDGPU_TOOLKIT_PLATFORM"], job["CUDA_VER"]) for job in jobs}
    assert targets >= set(product(own.versions.platforms, toolkits))
    assert seen(jobs, "PLATFORM", "GPU") == {("linux-64", "")}


def test_a_runner_label_stands_for_one_kind_of_machine(nightly):
    jobs = [job for job in nightly if job["GPU"]]
    assert len({job.runner for job in jobs}) == len(seen(jobs, *MACHINE_KEYS))


def test_the_starter_matrix_tells_driver_modes_apart(matrix):
    starter = (ROOT / "tools/wheelweld/scaffolding/templates/test-matrix.yml").read_text()
    starter = starter.replace("GPU: l4", "GPU: l4, DRIVER_MODE: [TCC, MCDM]")
    jobs = matrix(starter, versions=(ROOT / "ci/versions.yml").read_text()).jobs
    assert {job["RUNNER"] for job in jobs if job["ARCH"] == "amd64"} == {
        "linux-amd64-gpu-l4-latest-1",
        "windows-amd64-gpu-l4-latest-1-TCC",
        "windows-amd64-gpu-l4-latest-1-MCDM",
    }


def test_the_modes_name_real_packages(own):
    assert all(packages_of(mode, find_project(ROOT)) for mode in own.modes.values())


def test_a_new_major_takes_no_change_here(tmp_path):
    shutil.copytree(ROOT / "ci", tmp_path, dirs_exist_ok=True)
    versions = tmp_path / "versions.yml"
    versions.write_text(versions.read_text().replace("cuda:", "cuda:\n  99: { toolkit: 99.0.1 }"))
    matrix = load_matrix(tmp_path / "test-matrix.yml")
    for workflow in ("pull-request", "nightly", "release"):
        assert ("99.0.1",) in seen(plan_workflow(matrix, workflow).jobs, "CUDA_VER")
