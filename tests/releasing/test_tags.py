"""Which packages a tag names, and which tag `version` asks for."""

import pytest

from support.projects import snapshot, write
from wheelweld.cli import main
from wheelweld.config.project import find_project
from wheelweld.errors import WheelweldError
from wheelweld.releasing.tags import read_tag

SCM = "[tool.setuptools_scm]\n"


def from_git(name, settings="", plugin="setuptools_scm[simple]>=8"):
    head = f'[build-system]\nrequires = ["{plugin}"]\n[project]\nname = "{name}"\n'
    return {f"packages/{name}/pyproject.toml": f'{head}dynamic = ["version"]\n{settings}'}


def written(name, more=""):
    return {f"packages/{name}/pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"\n{more}'}


@pytest.fixture(autouse=True)
def in_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("plugin", "settings", "tag"),
    [
        ("setuptools-scm", "", "v1.2.3"),
        (
            "setuptools-scm",
            SCM + "git_describe_command = \"git describe --match='x-*'\"",
            "x-1.2.3",
        ),
        ("setuptools-scm", SCM + 'scm.git.describe_command = ["--match", "x/v[0-9]*"]', "x/v1.2.3"),
        ("setuptools-scm", SCM + 'tag.prefix = "rel_"', "rel_1.2.3"),
        ("hatch-vcs", '[tool.hatch.version.raw-options]\ntag.prefix = "x-v"', "x-v1.2.3"),
        ("versioneer", '[tool.versioneer]\ntag_prefix = "x-"', "x-1.2.3"),
        ("pdm-backend", '[tool.pdm.version]\nsource = "scm"\ntag_filter = "x/*"', "x/1.2.3"),
        ("a-plugin-of-ours", '[tool.wheelweld]\ntag-prefix = "py-"', "py-1.2.3"),
    ],
)
def test_version_prints_the_tag_that_release_takes(tmp_path, capsys, plugin, settings, tag):
    before = snapshot(write(tmp_path, from_git("demo", settings, plugin)))
    assert main(["version", "demo", "1.2.3"]) == 0
    assert capsys.readouterr().out == f"git tag {tag}\n"
    assert snapshot(tmp_path) == before
    found = read_tag(find_project(tmp_path), tag)
    assert (str(found.version), [package.name for package in found.packages]) == ("1.2.3", ["demo"])


def test_pins_follow_a_version_from_git(tmp_path):
    write(tmp_path, from_git("base") | written("top", 'dependencies = ["base>=1.0,<2"]'))
    assert main(["version", "base", "2.1"]) == 0
    assert '"base>=2.1,<3"' in (tmp_path / "packages/top/pyproject.toml").read_text()


def test_a_version_that_the_tag_would_not_give(tmp_path, capsys):
    write(tmp_path, from_git("demo", SCM + r"tag_regex = '^(?P<version>v\d+\.\d+)'"))
    assert main(["version", "demo", "1.2rc1"]) == 1
    assert "reads the tag 'v1.2rc1' as 1.2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tag", "named"),
    [
        ("v2.0", "bindings meta"),
        ("refs/tags/lib-v2.0", "core"),
        ("Core-v2.0", "core"),
        ("meta/2.0", "meta"),
    ],
)
def test_a_plain_tag_leaves_out_packages_with_a_prefix_of_their_own(tmp_path, tag, named):
    write(tmp_path, from_git("core", SCM + 'tag.prefix = "lib-v"') | written("meta"))
    write(tmp_path, from_git("bindings", SCM + 'tag.prefix = "v"'))
    assert [p.name for p in read_tag(find_project(tmp_path), tag).packages] == named.split()


def test_a_tag_of_no_package_suggests_one(tmp_path):
    write(tmp_path, from_git("core", SCM + 'tag.prefix = "lib-v"'))
    with pytest.raises(WheelweldError, match=r"did you mean 'lib-v2\.0'"):
        read_tag(find_project(tmp_path), "v2.0")


def test_a_name_that_only_setup_py_knows_must_be_given(tmp_path):
    root = write(tmp_path / "folder", {"setup.py": "setup(name='demo')"})
    with pytest.raises(WheelweldError, match=r"names no package\n  fix: .* as wheel-name"):
        read_tag(find_project(root), "demo-v1.0")
    write(root, {"pyproject.toml": '[tool.wheelweld]\nwheel-name = "demo"'})
    assert [p.name for p in read_tag(find_project(root), "demo-v1.0").packages] == ["demo"]
