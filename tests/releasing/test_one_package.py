"""A tag releases its own package, beside the siblings that the index has."""

import json

import pytest

from support.git import commit_all, git
from support.index import serve_index
from support.parts import MANYLINUX
from support.projects import Wheelweld, edit, write
from support.wheels import make_wheel

ONE_MAJOR = "cuda: {13: {toolkit: 13.5.1}}"


@pytest.mark.parametrize(
    ("offered", "message"),
    [
        (None, "core requires plain==1.0, and the index has no plain\n"),
        ({"version": "0.9"}, "the index only has plain 0.9\n"),
        ({"tag": f"py3-none-{MANYLINUX}"}, "has no plain for win-64, Python 3.11; win-64, Python"),
    ],
    ids=["missing", "too old", "not for every platform"],
)
def test_a_sibling_that_users_cannot_get_stops_it(repo, index, offered, message):
    for wheel in index.iterdir():
        wheel.unlink()
    if offered:
        make_wheel(index, {}, name="plain", **offered)
    said = repo.refusal("--tag", "core-v1.0")
    assert message in said
    assert "fix: release plain first" in said


@pytest.fixture(scope="module")
def wheelweld(tmp_path_factory):
    return Wheelweld(tmp_path_factory.mktemp("wheelweld"))


@pytest.mark.tier("slow")
def test_versions_from_git_with_siblings_past_their_tags(wheelweld, sample, tmp_path):
    root, index = sample("tagged-monorepo"), tmp_path / "index"
    commit_all(root)
    for name in ("base", "tool", "top"):
        git(root, "tag", f"{name}-v1.0")
    write(root, {"packages/base/setup.py": "raise SystemExit('not to be built')"})
    commit_all(root)
    git(root, *wheelweld.run("version", "top", "1.1", cwd=root).stdout.split()[1:])

    make_wheel(index, {"tagged_base.py": ""}, name="tagged-base")
    with serve_index(index) as url:
        options = {"cwd": root, "env": {"UV_INDEX": url}}
        said = wheelweld.run("release", status=1, **options).stderr
        assert "cannot import name 'NEW'" in said
        assert "tagged-base came from the index" in said

        make_wheel(index, {"tagged_base.py": "NEW = True"}, name="tagged-base", version="1.0.1")
        result = json.loads(wheelweld.run("release", "--json", **options).stdout)
    assert result["complete"]
    assert {entry["file"]: entry["upload"] for entry in result["files"]} == {
        "tagged_top-1.1-py3-none-any.whl": True,
        "tagged_top-1.1.tar.gz": True,
    }


@pytest.mark.tier("slow")
def test_an_sdist_that_lacks_a_file_says_so_and_its_fix_works(wheelweld, sample):
    root = sample("pure")
    edit(root / "pyproject.toml", '["flit_core"]', '["setuptools"]')
    edit(root / "pyproject.toml", "flit_core.buildapi", "setuptools.build_meta")
    script = "import setuptools; open('data/needed.txt'); setuptools.setup(py_modules=['pure'])"
    write(root, {"setup.py": script, "data/needed.txt": "", "data/other.txt": ""})
    said = wheelweld.run("release", cwd=root, status=1).stderr
    assert "the sdist, which a release builds from, lacks data/needed.txt\n" in said
    write(root, {"MANIFEST.in": said.rpartition("fix: ")[2].split("`")[1]})
    wheelweld.run("release", cwd=root)


@pytest.mark.tier("slow")
def test_c_files_that_are_data_leave_a_package_pure(wheelweld, sample):
    root = write(sample("pure"), {"kernel.c": "", "ci/versions.yml": ONE_MAJOR})
    with (root / "pyproject.toml").open("a") as settings:
        settings.write("\n[tool.wheelweld]\nper-major = false\n")
    assert json.loads(wheelweld.run("release", "--json", cwd=root).stdout)["complete"]
