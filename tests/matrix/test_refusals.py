"""Impossible rows and mistaken files are errors that name the file, the line and the cause."""

import pytest

VERSIONS = """
    cuda: { 12: { toolkit: 12.9.1 }, 13: { toolkit: 13.2.0 } }
    python: [3.12, 3.13]
    platforms: [linux-64, win-64]
"""
GOOD = {"ARCH": "amd64", "PY_VER": "3.12", "CUDA_VER": "13.0.2", "GPU": "l4"}
IMPOSSIBLE = [
    ({"TORCH_VER": "2.9.1", "TORCH_CUDA": "cu126"}, "cu126 build is for CUDA 12, but CUDA_VER"),
    ({"ENV": "{TORCH_VER: 2.9.1, TORCH_CUDA: cu126}"}, "cu126 build is for CUDA 12"),
    ({"TORCH_VER": "2.9.1"}, "must be given together"),
    ({"GPU": "V100"}, "CUDA 13 has dropped the GPU v100"),
    ({"GPU": "tesla-p100-16gb"}, "CUDA 13 has dropped the GPU tesla-p100-16gb"),
    ({"GPU": "b200", "CUDA_VER": "12.6.3"}, "CUDA 12.6.3 has no code for the GPU b200"),
    (
        {"GPU": "rtx-pro-6000", "CUDA_VER": "12.9.1", "TORCH_VER": "2.9.1", "TORCH_CUDA": "cu126"},
        "torch's cu126 build has no code for the GPU rtx-pro-6000, which needs CUDA 12.8",
    ),
    (
        {"GPU": "v100", "CUDA_VER": "12.9.1", "TORCH_VER": "2.11.0", "TORCH_CUDA": "cu128"},
        "the cu128 build of torch 2.11.0 has no code for the GPU v100",
    ),
    ({"GPU": "k80", "CUDA_VER": "12.9.1"}, "CUDA 12 has dropped the GPU k80"),
    ({"DRIVER": "575.57.08"}, "driver 575.57.08 is too old for CUDA 13.0.2, which needs 580"),
    ({"DRIVER": "520", "CUDA_VER": "12.9.1"}, "needs 525"),
    ({"DRIVER_MODE": "TCC"}, "TCC is a Windows driver mode, but the platform is linux-64"),
    ({"PY_VER": "3.10"}, "versions.yml does not build Python 3.10, only 3.12, 3.13"),
    ({"CUDA_VER": "11.8.0"}, "versions.yml does not build CUDA 11, only 12, 13"),
    ({"ARCH": "arm64"}, "does not build the platform linux-aarch64"),
    ({"GPU": "none", "GPU_COUNT": "2"}, "GPU_COUNT is 2, but the job has no GPU"),
    ({}, "duplicate of the one on line 3"),
    ({"GPU": "L4", "GPU_COUNT": "1", "DRIVER": "latest"}, "duplicate of the one on line 3"),
]
MISTYPED = [
    ({"PY_VER": "py312"}, "PY_VER cannot be 'py312'"),
    ({"LOCAL_CTK": "2"}, "LOCAL_CTK cannot be '2'"),
    ({"GPU": "[l4, t4]"}, "'GPU' must be a single value"),
    ({"GPU": "'l4; rm x'"}, "GPU cannot be"),
    ({"GPU_CONT": "2"}, "did you mean 'GPU_COUNT'?"),
    ({"OS": "windows"}, "the row stands under `linux`"),
    ({"ID": "mine"}, "wheelweld sets ID itself"),
    ({"MODE": "a", "ENV": "{MODE: b}"}, "MODE is given twice"),
    ({"ENV": "{'A=B': c}"}, "'A=B' is not a name"),
    ({"PY_VER": None}, "the row lacks PY_VER"),
    ({"ARCH": None}, "the row lacks OS or ARCH"),
]


def flow(values):
    return "{" + ", ".join(f"{key}: {value}" for key, value in values.items() if value) + "}"


def rows(*changes):
    return "linux:\n  pull-request:\n" + "".join(f"    - {flow(GOOD | c)}\n" for c in changes)


@pytest.mark.parametrize(("change", "cause"), IMPOSSIBLE + MISTYPED)
def test_a_bad_hand_written_row(matrix, change, cause):
    result = matrix(rows({}, change), versions=VERSIONS)
    assert result.status == 1
    assert result.error.startswith("error: m.yml:4: ")
    assert cause in result.error


@pytest.mark.parametrize(("change", "cause"), IMPOSSIBLE)
def test_an_impossible_row_beside_axes(matrix, change, cause):
    row = GOOD | {"OS": "linux"}
    text = f"workflows:\n pull-request:\n  include: [{flow(row)},\n   {flow(row | change)}]\n"
    error = matrix(text + "  axes: {GPU: l4}", versions=VERSIONS).error
    assert error.startswith("error: m.yml:4: ")
    assert cause in error


@pytest.mark.parametrize(
    "change",
    [
        {"GPU": "v100", "CUDA_VER": "12.9.1"},
        {"GPU": "t4"},
        {"GPU": "rtxpro6000"},
        {"DRIVER": "580.65.06", "CUDA_VER": "13.3.0"},
        {"TORCH_VER": "2.9.1", "TORCH_CUDA": "cpu"},
        {"TORCH_VER": "2.9.1", "TORCH_CUDA": "cu126", "CUDA_VER": "12.9.1"},
        {"PY_VER": "3.15t", "CUDA_VER": "14.0.0"},
    ],
)
def test_a_row_just_inside_the_rules_is_a_job(matrix, change):
    (job,) = matrix(rows(change)).jobs
    assert change.items() <= job.items()


def test_all_impossible_rows_are_reported_at_once(matrix):
    error = matrix(rows({"GPU": "v100"}, {}, {"DRIVER": "470"}, {})).error
    assert [line for line in "3456" if f"m.yml:{line}: " in error] == ["3", "5", "6"]


@pytest.mark.parametrize(
    ("top", "block", "line", "cause"),
    [
        ("format: 2", "", 1, "reads format 1, not 2"),
        ("runers: []", "", 1, "did you mean 'runners'?"),
        ("runner-label: '{POOL}'", "axes: {GPU: l4}", 3, "needs POOL"),
        ("runners: [{GPU: l4}]", "", 1, "lacks the key 'PLATFORM'"),
        ("runners: [{OS: linux, GPU: l4}]", "axes: {GPU: [l4, t4]}", 4, "no runner has"),
        ("exclude: [{GPU: l4}]", "", 1, "lacks the key 'reason'"),
        ("exclude: [{reason: x}]", "", 1, "would exclude every job"),
        ("exclude: [{COLOUR: red, reason: x}]", "", 1, "no job has the key 'COLOUR'"),
        ("exclude: [{CUDA_VER: [12, 13], reason: x}]", "", 3, "allow no job"),
        ("exclude: [{CUDA_VER: [12, 13], reason: no image}]", "", 3, "this job: no image"),
        ("exclude: [{GPU: t4, reason: sold}]", "include: [{GPU: t4}]", 4, "this job: sold"),
        ("modes: {a: {requires: 'x =='}}", "", 1, "not a requirement"),
        ("", "axis: {}", 4, "did you mean 'axes'?"),
        ("", "axes: {MODE: fuzz}", 4, "MODE fuzz is not declared"),
        ("", "axes: {GPU: []}", 4, "GPU has no values"),
        ("", "axes: {GPU: [l4, L4]}", 4, "l4 is a duplicate"),
        ("", "axes: {GPU: l4, GPU: t4}", 4, "duplicate key 'GPU'"),
        ("", "axes: {PY_VER: [3.12, 3.9]}", 4, "does not build Python 3.9"),
        ("", "axes: {CUDA_VER: 14}", 4, "does not build CUDA 14"),
        ("", "axes: {CUDA_VER: 13, GPU: [l4, v100]}", 4, "has dropped the GPU v100"),
        ("", "axes: {OS: linux, GPU: l4, DRIVER_MODE: TCC}", 4, "a Windows driver mode"),
        ("", "axes: {GPU: [local, none], LOCAL_CTK: [0, 1]}", 3, "two different jobs"),
    ],
)
def test_a_mistake_in_a_declaration(matrix, top, block, line, cause):
    text = f"{top} #\nworkflows:\n  pull-request:\n    {block}\n    cover: all\n"
    error = matrix(text, versions=VERSIONS).error
    assert f"m.yml:{line}: " in error
    assert cause in error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("- a", "must be a mapping"),
        ("a: b", "no workflow is declared"),
        ("linux: {pull-request: [", "not valid YAML"),
        ("linux: {pull-request: [oops]}", "must be a mapping"),
        ("workflows: {pull-request: {axes: {GPU: l4}}}", "there is no versions.yml"),
    ],
)
def test_a_file_that_is_no_matrix(matrix, text, cause):
    assert cause in matrix(text).error


def test_an_unknown_workflow_is_wrong_usage(matrix):
    result = matrix(rows({}), "--workflow", "pull_request")
    assert result.status == 2
    assert "did you mean 'pull-request'?" in result.error


def test_a_missing_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "there is no ci/test-matrix.yml" in cli("matrix").error
    assert "gone.yml" in cli("matrix", "--file", "gone.yml").error
