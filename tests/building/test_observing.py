"""Whole builds: what was not observed is not reused, and every compile meets the guards."""

import shutil

import pytest

from merge_wheels import read_manifest
from support.git import commit_all, git
from support.projects import c_module, edit, write
from support.wheels import make_wheel

pytestmark = pytest.mark.tier("slow")

OTHER_TOOLKIT = {"cuda.h": "#define CUDA_VERSION 12040"}


def test_meson_gets_the_steps_the_guards_and_a_true_stamp(wheelweld, sample, tmp_path):
    project = sample("c-module", "overlays/meson")
    (project / "setup.py").unlink()
    first = wheelweld.build(project)
    again = wheelweld.build(project)
    assert (first.compiled, again.compiled) == (1, 0)
    assert again.reason.startswith("the last build ran ")
    assert again.wheel.read_bytes() == first.wheel.read_bytes()
    assert read_manifest(again.wheel).stamps[13].built_with["compiler"].startswith("cc ")
    other = write(tmp_path / "other", OTHER_TOOLKIT)
    said = wheelweld.refusal(project, env={"CFLAGS": f"-I{other}"})
    assert f"the CUDA 13.5 build used {other}/cuda.h, of CUDA 12.4" in said


def test_a_compiler_that_no_shim_stands_in_front_of(wheelweld, sample, tmp_path):
    project = sample("c-module", "overlays/shell-compile")
    assert wheelweld.build(project, env={"SHELL_CC": "cc"}).compiled == 1
    env = {"SHELL_CC": shutil.which("gcc")}
    said = wheelweld.run("build", project, "--cuda", "13", env=env).stderr
    assert "no call of gcc, clang or nvcc was seen" in said
    assert wheelweld.build(project, env=env).reason is not None
    env["SHELL_CC"] += f" -I{write(tmp_path / 'other', OTHER_TOOLKIT)}"
    assert "cuda.h, of CUDA 12.4" in wheelweld.refusal(project, env=env)


@pytest.mark.parametrize("kind", ["folder", "wheel"])
def test_a_build_requirement_that_is_given_by_path(wheelweld, sample, tmp_path, kind):
    project = sample("c-module", "overlays/requirement-by-path")
    write(project, {"demo.c": c_module("NUMBER")})
    pyproject = "[build-system]\nrequires = ['flit-core']\nbuild-backend = 'flit_core.buildapi'\n"
    pyproject += "[project]\nname = 'helper'\nversion = '1'\ndescription = ''\n"
    folder = write(tmp_path / "helper", {"pyproject.toml": pyproject})
    for number in (1, 2):
        files = {"helper.py": f"NUMBER = '{number}'"}
        source = (
            write(folder, files) if kind == "folder" else make_wheel(folder, files, name="helper")
        )
        if number == 1:
            edit(
                project / "pyproject.toml",
                '"setuptools"]',
                f'"setuptools", "helper @ {source.as_uri()}"]',
            )
        assert wheelweld.build(project).evaluate("demo.value") == number


def test_a_version_follows_a_clone_that_is_deepened(wheelweld, sample, tmp_path):
    origin = sample("c-module", "overlays/setuptools-scm")
    edit(origin / "pyproject.toml", 'root = ".."', "")
    commit_all(origin)
    git(origin, "tag", "v2.0")
    git(origin, "commit", "-qm", "Later", "--allow-empty")
    git(tmp_path, "clone", "-q", "--depth=1", origin.as_uri(), "clone")
    git(tmp_path / "clone", "fetch", "-q", "--depth=1", "--tags")
    assert not wheelweld.build(tmp_path / "clone").wheel.name.startswith("demo-2")
    assert wheelweld.build(tmp_path / "clone").reason is None
    git(tmp_path / "clone", "fetch", "-q", "--unshallow")
    assert wheelweld.build(tmp_path / "clone").wheel.name.startswith("demo-2.1.dev1+")


def test_refresh_reuses_no_step(wheelweld, c_project):
    wheelweld.build(c_project)
    assert wheelweld.build(c_project, "--refresh").compiled == 1
