"""Rows in cuda-python's format, as people save them."""

import re

import pytest
import yaml

ROWS = """\
linux:
  pull-request:
    - { ARCH: 'amd64', PY_VER: '3.10', CUDA_VER: '12.8.1', LOCAL_CTK: '1', GPU: 'h100' }
    - { ARCH: 'arm64', PY_VER: '3.13', CUDA_VER: '13.1.0', LOCAL_CTK: '0', GPU: 'h100' }
  nightly:
    - ARCH: 'amd64'
      PY_VER: '3.13t'
      CUDA_VER: '13.1.0'
      GPU: 'a10'
      GPU_COUNT: '2'
      DRIVER: '590.10.01'
      FLAVOR: 'wsl'
      SHARDS: ['a', { DEEP: 'b' }]
      ENV: { MODE: 'nightly-pytorch', TORCH_VER: '2.10.0', TORCH_CUDA: 'cu130', SAY: '$(it) "ok"' }
windows:
  pull-request:
    - { ARCH: 'amd64', PY_VER: '3.13', CUDA_VER: '12.8.1', LOCAL_CTK: '1', GPU: 't4', DRIVER_MODE: 'TCC' }
  nightly: []
"""  # noqa: E501
WITH_ANCHORS = """\
common: &common { ARCH: amd64, CUDA_VER: 12.8.1, LOCAL_CTK: true, GPU: &big H100 }
linux:
  pull-request:
    - { <<: *common, PY_VER: 3.10 }
    - { <<: *common, ARCH: aarch64, PY_VER: 3.13, CUDA_VER: 13.1.0, LOCAL_CTK: 0, GPU: *big }
windows:
  pull-request:
    - { <<: *common, PY_VER: 3.13, GPU: T4, DRIVER_MODE: tcc }
"""


def test_each_row_gains_an_id_an_os_and_a_runner(matrix):
    assert [(job["ID"], job["OS"], job["RUNNER"]) for job in matrix(ROWS).jobs] == [
        ("linux-64-py3.10-cu12.8.1-local-h100", "linux", "linux-amd64-gpu-h100-latest-1"),
        ("linux-aarch64-py3.13-cu13.1.0-h100", "linux", "linux-arm64-gpu-h100-latest-1"),
        ("win-64-py3.13-cu12.8.1-local-t4-tcc", "windows", "windows-amd64-gpu-t4-latest-1"),
    ]


def test_every_key_is_kept_where_it_was(matrix):
    (row,) = yaml.safe_load(ROWS)["linux"]["nightly"]
    (job,) = matrix(ROWS, "--workflow", "nightly", "--mode", "nightly-pytorch").jobs
    assert job == row | {
        "ID": job["ID"],
        "OS": "linux",
        "PLATFORM": "linux-64",
        "RUNNER": "wsl-amd64-gpu-a10-latest-2",
    }
    assert job["ID"].startswith(
        "linux-64-wsl-py3.13t-cu13.1.0-a10-x2-driver_590.10.01-nightly-pytorch-torch_2.10.0-cu130-"
    )
    assert re.fullmatch(r"[a-z0-9._-]+", job["ID"])


def test_the_pairs_that_the_rows_leave_out_are_named(matrix):
    report = matrix(ROWS).err
    assert "3 jobs, covering 17 of 30 pairs of PLATFORM, PY_VER, CUDA_VER, LOCAL_CTK" in report
    assert report.count("not covered") == 13
    assert "not covered: PLATFORM=win-64, CUDA_VER=13.1.0" in report


@pytest.mark.parametrize(
    "saved",
    [
        ROWS.replace("\n", "\r\n").encode(),
        ROWS.encode("utf-8-sig"),
        ROWS.encode("utf-16"),
        ROWS.replace("'", "").replace('$(it) "ok"', "x"),
        ROWS.replace("h100", "H100").replace("TCC", "Tcc"),
        WITH_ANCHORS,
    ],
    ids=["crlf", "bom", "utf-16", "unquoted", "case", "anchors"],
)
def test_files_as_people_save_them_give_the_same_jobs(matrix, saved):
    assert matrix(saved).jobs == matrix(ROWS).jobs


def test_special_runners_join_the_workflows_that_have_rows(matrix):
    text = """
        linux:
          pull-request: [{ ARCH: amd64, PY_VER: 3.12, CUDA_VER: 13.1.0, GPU: l4 }]
          nightly: []
          special_runners:
            amd64: [{ ARCH: amd64, PY_VER: 3.12, CUDA_VER: 13.1.0, GPU: H200 }]
    """
    assert [job["GPU"] for job in matrix(text).jobs] == ["l4", "h200"]
    assert "the workflow 'nightly' has no jobs" in matrix(text, "--workflow", "nightly").error


def test_a_versions_file_of_cuda_pythons_shape_limits_the_majors_only(matrix):
    versions = "cuda: { build: { version: 13.1.0 }, prev_build: { version: 12.8.1 } }"
    assert len(matrix(ROWS, versions=versions).jobs) == 3
    error = matrix(ROWS.replace("13.1.0", "14.0.0")).error
    assert "m.yml:4: versions.yml does not build CUDA 14, only 12, 13" in error


def test_an_id_does_not_depend_on_other_rows(matrix):
    lines = ROWS.splitlines(keepends=True)
    assert matrix("".join(lines[:2] + lines[3:])).ids == matrix(ROWS).ids[1:]


def test_rows_that_differ_only_in_free_text_get_different_ids(matrix):
    row = "    - {ARCH: amd64, PY_VER: 3.12, CUDA_VER: 13.1.0, ENV: {%s}}\n"
    settings = ["A: 'x y'", "A: 'x-y'", "A: 'X Y'", "B: 'x y'", "A: '名'"]
    ids = matrix("linux:\n  pull-request:\n" + "".join(row % text for text in settings)).ids
    assert len(set(ids)) == len(settings)


def test_generated_jobs_can_join_hand_written_ones(matrix):
    more = "workflows: {pull-request: {axes: {PLATFORM: win-64, PY_VER: 3.14, CUDA_VER: 13.1.0}}}"
    assert matrix(ROWS + more).ids == [*matrix(ROWS).ids, "win-64-py3.14-cu13.1.0"]


def test_a_job_whose_python_no_release_builds_stays_with_a_warning(matrix):
    row = "    - {{ARCH: amd64, PY_VER: '{}', CUDA_VER: 13.5.1}}\n"
    text = "linux:\n  pull-request:\n" + "".join(map(row.format, ["3.12", "3.14t"]))
    result = matrix(text, versions="cuda: {13: {toolkit: 13.5.1}}")
    assert [job["PY_VER"] for job in result.jobs] == ["3.12", "3.14t"]
    (warning,) = (line for line in result.err.splitlines() if line.startswith("warning"))
    assert f"does not build for Python 3.14t, which is tested by {result.ids[1]}" in warning
