"""Packages that serve only some majors, or whose builds differ in name or version."""

import json
import shutil

import pytest

from merge_wheels import files_under
from support.git import commit_all
from support.index import serve_index
from support.projects import c_module, edit, write
from support.wheels import make_wheel

pytestmark = pytest.mark.tier("slow")


@pytest.fixture
def root(sample):
    root = sample("for-each-major")
    for package in root.glob("packages/*"):
        shutil.copy(root / "backend/hooks.py", package)
    return root


def change(root, package, old, new):
    edit(root / "packages" / package / "pyproject.toml", old, new)


def said(built, module, major):
    return built.members()[files_under(built.wheel, major)[f"{module}.py"]].decode()


def test_a_major_that_a_sibling_does_not_serve_gets_the_index_s(wheelweld, root, tmp_path):
    change(root, "base", "per-major = true", "per-major = true\ncuda-majors = [13]")
    make_wheel(tmp_path / "index", {"base.py": ""}, name="base", version="12.9")
    with serve_index(tmp_path / "index") as url:
        done = wheelweld.run("build", "--import-all", "--json", cwd=root, env={"UV_INDEX": url})
        built = wheelweld.build_all(root, env={"UV_INDEX": url})
    assert [wheel["majors"] for wheel in json.loads(done.stdout)["wheels"]] == [[13], [12, 13]]
    assert "12, '12.9'" in said(built["top"], "top", 12)
    assert "13, '13.1'" in said(built["top"], "top", 13)
    assert "does not serve CUDA 12" in wheelweld.refusal(root / "packages/base", cuda=["12"])


def test_a_sibling_that_fails_a_resolution_is_named(wheelweld, root):
    change(root, "top", '["base"]', '["base<13"]')
    refusal = wheelweld.refusal(root)
    assert "base is this project's own, at 13.1, and not the index's" in refusal
    assert "cuda-majors" in refusal.partition("fix:")[2]


def test_builds_with_a_name_for_each_major(wheelweld, root):
    base, both = root / "packages/base", {"cuda": ["12", "13"]}
    change(root, "base", "[tool.wheelweld]", '[tool]\nsuffix = "-cu{}"\n[tool.wheelweld]')
    assert "builds base_cu12 and base_cu13" in wheelweld.refusal(base, **both)
    assert wheelweld.build(base, "--name=given", **both).wheel.name.startswith("given-13.1-")
    change(root, "base", "per-major = true", 'per-major = true\nwheel-name = "set"')
    assert wheelweld.build(base, **both).wheel.name.startswith("set-13.1-")


def test_a_version_that_holds_the_time_is_one_for_all_majors(wheelweld, sample, tmp_path):
    root, both = sample("c-module", "overlays/setuptools-scm"), {"cuda": ["12", "13"]}
    edit(root / "pyproject.toml", 'root = ".."', 'root = ".."\nlocal_scheme = "node-and-timestamp"')
    commit_all(tmp_path)
    write(root, {"demo.c": c_module("1")})
    first = wheelweld.build(root, cuda=["12"])
    merged = wheelweld.build(root, **both)
    version = merged.wheel.name.split("-")[1]
    assert version > first.wheel.name.split("-")[1]
    assert merged.reasons[0] == f"another major has the version {version}"
    again = wheelweld.build(root, **both)
    assert (again.wheel.name, again.reasons) == (merged.wheel.name, [None, None])
