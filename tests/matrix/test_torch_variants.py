"""`torch:` in the versions file, and the jobs that test each release."""

import pytest

from wheelweld.config.versions import load_versions

VERSIONS = """
    cuda:
      12: { toolkit: 12.9.1, torch: [2.10, 2.9.1] }
      13: { toolkit: 13.2.0, torch: [2.11] }
    python: [3.12]
    platforms: [linux-64]
"""
EVERY = {("12.9.1", "2.9.1"), ("12.9.1", "2.10"), ("13.2.0", "2.11")}


@pytest.mark.parametrize(
    "block",
    [
        "{axes: {}}",
        "{axes: {LOCAL_CTK: [0, 1]}}",
        "{axes: {TORCH_VER: [2.9.1, 2.10, 2.11]}}",
    ],
)
def test_every_variant_is_tested(matrix, block):
    jobs = matrix(f"workflows: {{pull-request: {block}}}", versions=VERSIONS).jobs
    assert {(job["CUDA_VER"], job["TORCH_VER"]) for job in jobs} == EVERY


def test_an_excluded_release_gets_no_job(matrix):
    text = "exclude: [{TORCH_VER: 2.9, reason: slow}]\nworkflows: {pull-request: {axes: {}}}"
    assert {job["TORCH_VER"] for job in matrix(text, versions=VERSIONS).jobs} == {"2.10", "2.11"}


def test_a_release_is_listed_once(matrix):
    versions = VERSIONS.replace("2.10,", "2.9,")
    assert "are one release" in matrix("workflows: {a: {}}", versions=versions).error


def test_a_label_narrows_the_releases(tmp_path):
    (tmp_path / "versions.yml").write_text(VERSIONS)
    versions = load_versions(tmp_path / "versions.yml")
    assert versions.cuda[0].torch == ("2.9.1", "2.10")
    (cuda,) = versions.select(["cu12torch2.9"])
    assert [*map(cuda.torch_requirement, cuda.torch_variants)] == ["torch==2.9.1"]
