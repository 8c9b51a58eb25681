"""Jobs of this repository's own nightly workflow, run for real on its own packages."""

import json
import sys
from pathlib import Path

import pytest

from support.cache import conda_env

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are the Linux jobs")


@pytest.fixture
def nightly(cli, monkeypatch):
    monkeypatch.chdir(ROOT)

    def run(wanted, *arguments):
        jobs = cli("matrix", "--workflow=nightly", "--platform=linux-64", "--format=json").jobs
        *_, job = (job for job in jobs if wanted.items() <= job.items())
        result = cli("run", job["ID"], "--json", *arguments)
        assert result.status == 0, result.err
        return json.loads(result.out)["jobs"][0]

    return run


@pytest.fixture
def wheels(cli, tmp_path):
    built = cli("build", ROOT / "packages/core", "--dev", "--python=3.11", "-o", tmp_path)
    assert built.status == 0, built.err
    return tmp_path


@pytest.mark.tier("torch")
def test_a_cpu_torch_job(nightly, wheels):
    python = conda_env("torch-2.9", "python=3.11", "pytorch=2.9.*=cpu*", "numpy") / "bin/python"
    wanted = {"TORCH_VER": "2.9.1", "TORCH_CUDA": "cpu"}
    job = nightly(wanted, "--wheels", wheels, "--python", python)
    assert job["loaded"]["torch"].startswith("2.9.1")
    assert "of them from the CUDA 13 build" in job["loaded"]["weldgpu-core"]
    assert job["tests"]["passed"] > 20


@pytest.mark.tier("slow")
def test_the_cpu_part_of_a_numba_cuda_job(nightly, wheels):
    job = nightly({"MODE": "numba", "CUDA_VER": "12.9.1"}, "--wheels", wheels, "--no-gpu")
    assert "numba-cuda" in job["loaded"]
    assert "of them from the CUDA 12 build" in job["loaded"]["weldgpu-core"]
    assert job["tests"]["passed"] > 0


@pytest.mark.tier("slow")
def test_the_library_job_reads_the_windows_wheels(nightly):
    job = nightly({"CUDA_VER": "13.0.2", "ENV": {"WELDGPU_TOOLKIT_PLATFORM": "win-64"}})
    assert job["tests"]["passed"] > 10
