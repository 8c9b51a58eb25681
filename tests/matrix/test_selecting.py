"""Filters and output, in a repository whose packages depend on each other as app -> mid -> base."""

import json

import pytest

from support.git import git

MATRIX = """\
modes:
  docs: { packages: lone }
workflows:
  pull-request:
    - axes: { PLATFORM: [linux-64, win-64], PY_VER: 3.12, CUDA_VER: 13.0.2, GPU: [l4, t4] }
    - axes: { PLATFORM: linux-aarch64, PY_VER: 3.12, CUDA_VER: 13.0.2, MODE: docs }
"""
PACKAGES = {
    "base": "",
    "mid": "dependencies = ['base']",
    "app": "[build-system]\nrequires = ['mid']",
    "lone": "[tool.wheelweld]\nextra-inputs = ['../app/shared/*.h']",
}


def write(path, text="changed"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    write(tmp_path / "ci/test-matrix.yml", MATRIX)
    for name, more in PACKAGES.items():
        write(tmp_path / f"packages/{name}/pyproject.toml", f"[project]\nname = '{name}'\n{more}")
        write(tmp_path / f"packages/{name}/code.py", f"# {name}")
    monkeypatch.chdir(tmp_path)
    git(tmp_path, "init", "-b", "trunk")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "start")
    return tmp_path


@pytest.fixture
def listed(repository, cli):
    return lambda *arguments: cli("matrix", "--format=json", *arguments)


def packages_by_mode(result):
    return {job.get("MODE", "standard"): set(job["PACKAGES"].split(",")) for job in result.jobs}


@pytest.mark.parametrize(
    ("filters", "platforms"),
    [
        (["--platform=win-64"], {"win-64"}),
        (["--platform=linux"], {"linux-64", "linux-aarch64"}),
        (["--platform=win-64", "--platform=linux-64"], {"linux-64", "win-64"}),
        (["--mode=docs"], {"linux-aarch64"}),
        (["--mode=standard", "--platform=linux"], {"linux-64"}),
        (["--mode=", "--platform=", "--changed-since="], {"linux-64", "linux-aarch64", "win-64"}),
    ],
)
def test_platform_and_mode(listed, filters, platforms):
    assert listed(*filters).jobs == [job for job in listed().jobs if job["PLATFORM"] in platforms]


@pytest.mark.parametrize(
    ("filters", "status", "cause"),
    [
        (["--mode=docs", "--platform=win-64"], 1, "no jobs left after --mode docs --platform"),
        (["--mode=doc"], 1, "did you mean 'docs'?"),
        (["--platform=win64"], 2, "did you mean 'win-64'?"),
        (["--changed-since=nowhere"], 2, "git knows no commit 'nowhere'"),
        (["--changed-since=--all"], 2, "git knows no commit '--all'"),
    ],
)
def test_a_filter_that_leaves_nothing(listed, filters, status, cause):
    result = listed(*filters)
    assert result.status == status
    assert cause in result.error


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ("packages/base/code.py", {"standard": {"base", "mid", "app"}}),
        ("packages/mid/new file é.py", {"standard": {"mid", "app"}}),
        ("packages/app/code.py", {"standard": {"app"}}),
        ("packages/lone/code.py", {"standard": {"lone"}, "docs": {"lone"}}),
        ("packages/app/shared/a.h", {"standard": {"app", "lone"}, "docs": {"lone"}}),
        ("packages/application.txt", {"standard": set(PACKAGES), "docs": {"lone"}}),
    ],
)
def test_a_change_selects_its_packages_and_their_dependants(repository, listed, changed, expected):
    write(repository / changed)
    assert packages_by_mode(listed("--changed-since=HEAD")) == expected


def test_an_empty_commit_selects_everything(repository, listed):
    git(repository, "commit", "--allow-empty", "-m", "start CI")
    assert listed("--changed-since=HEAD~").jobs == listed().jobs != []


def test_so_does_a_change_that_no_job_tests(repository, listed):
    write(repository / "packages/app/code.py")
    assert listed("--changed-since=HEAD", "--mode=docs").jobs == listed("--mode=docs").jobs != []


def test_a_package_that_an_extra_asks_for_has_that_dependant_too(repository, listed):
    extra = "[project]\nname = 'base'\noptional-dependencies = { test = ['Lone>=1'] }"
    write(repository / "packages/base/pyproject.toml", extra)
    git(repository, "commit", "-am", "extra")
    write(repository / "packages/lone/code.py")
    assert packages_by_mode(listed("--changed-since=HEAD"))["standard"] == set(PACKAGES)


def test_a_tag_selects_its_own_package_alone(listed):
    assert packages_by_mode(listed("--tag=mid-v1.0")) == {"standard": {"mid"}}
    assert listed("--tag=").jobs == listed().jobs


def test_a_package_has_no_jobs_under_a_major_that_it_does_not_serve(repository, listed):
    only_12 = "dependencies = ['cuda-bindings==12.*']\n[tool.wheelweld]\ncuda-majors = [12]"
    write(repository / "packages/lone/pyproject.toml", f"[project]\nname = 'lone'\n{only_12}")
    assert {job["PLATFORM"] for job in listed().jobs} == {"linux-64", "win-64"}
    assert packages_by_mode(listed("--tag=v1.0")) == {"standard": {"base", "mid", "app"}}


def test_a_moved_file_counts_against_both_packages(repository, listed):
    git(repository, "mv", "packages/mid/code.py", "packages/lone/moved.py")
    git(repository, "commit", "-m", "move")
    assert packages_by_mode(listed("--changed-since=HEAD~"))["standard"] == {"mid", "app", "lone"}


def test_what_the_ref_gained_since_the_branch_point_is_no_change(repository, listed, monkeypatch):
    write(repository / "packages/base/code.py")
    git(repository, "commit", "-am", "on trunk")
    git(repository, "switch", "-c", "topic", "HEAD~")
    write(repository / "packages/app/code.py")
    git(repository, "commit", "-am", "on the branch")
    monkeypatch.chdir(repository / "packages/base")
    assert packages_by_mode(listed("--changed-since=trunk")) == {"standard": {"app"}}


def test_hosted_runners_take_one_job_of_those_that_differ_only_in_their_gpu(listed):
    assert [(job["ID"], job["RUNNER"]) for job in listed("--runners=hosted").jobs] == [
        ("linux-64-py3.12-cu13.0.2-l4", "ubuntu-latest"),
        ("win-64-py3.12-cu13.0.2-l4", "windows-latest"),
        ("linux-aarch64-py3.12-cu13.0.2-docs", "ubuntu-24.04-arm"),
    ]


def test_the_table_has_a_line_for_each_job_and_the_coverage(listed, cli):
    table = cli("matrix").out
    rows = [line.split() for line in table.split("\n\n")[0].splitlines()]
    assert rows[1:] == [[job[column] for column in rows[0]] for job in listed().jobs]
    assert "4 jobs, covering 4 of 4 pairs of PLATFORM, GPU" in table


def test_a_step_gets_the_matrix_as_its_output_and_a_summary(repository, listed, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", "output")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary")
    jobs = listed().jobs
    name, value, _ = (repository / "output").read_text().splitlines()
    assert name.startswith("matrix<<")
    assert json.loads(value) == {"include": jobs}
    assert "4 of 4 pairs" in (repository / "summary").read_text()
