"""Real cibuildwheel on Docker, in a stand-in for the manylinux image."""

import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from uv import find_uv_bin

from merge_wheels import files_under
from support.git import commit_all, git
from support.image import PYTHONS, python_prefix, stand_in_image
from support.projects import copy_project, edit, write

pytestmark = pytest.mark.tier("docker")

REPORT = """
import io
import json
from demo.base import _built as base
from demo.top import _built as top
print(json.dumps([{k: v for k, v in vars(m).items() if k.isupper()} for m in (base, top)]))
"""


@pytest.fixture(scope="module")
def wheelweld(tmp_path_factory):
    pythons = [str(python_prefix(version) / "bin") for version in PYTHONS]
    shared = {
        "CIBW_MANYLINUX_X86_64_IMAGE": stand_in_image(),
        "PATH": os.pathsep.join([os.environ["PATH"], *pythons]),
        "WHEELWELD_CACHE_DIR": str(tmp_path_factory.mktemp("cache")),
    }

    def wheelweld(checkout, *arguments, status=0, umask=0o022, **variables):
        command = [sys.executable, "-m", "wheelweld", *arguments, "--json"]
        env = os.environ | shared | variables
        done = subprocess.run(
            command, cwd=checkout, env=env, umask=umask, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return wheelweld


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    root = copy_project(tmp_path_factory.mktemp("first") / "checkout", "release-monorepo")
    commit_all(root)
    git(root, "tag", "v1.0.0")
    return root


@pytest.fixture(scope="module")
def released(wheelweld, checkout):
    return wheelweld(checkout, "release")


def test_a_release_is_whole_verified_and_sealed(released, checkout):
    folder = checkout / "dist/release"
    assert (released["complete"], released["notes"]) == (True, [])
    assert sorted("-".join(entry["file"].split("-")[::2][:2]) for entry in released["files"]) == [
        *("demo_base", "demo_base-cp311", "demo_base-cp312"),
        *("demo_plain", "demo_plain-py3"),
        *("demo_top", "demo_top-cp311", "demo_top-cp312"),
    ]
    for wheel in (entry for entry in released["files"] if "manylinux" in entry["file"]):
        assert list(wheel["majors"]) == ["12", "13"]
        assert {"12.9.4", "13.0.3"} < set(wheel["imported_with"])
        assert [bool(bindings) for bindings in wheel["imports"].values()] == [True]
        built_with = wheel["majors"]["12"]["built_with"]
        assert built_with["image"] == stand_in_image()
        assert "Debian" in built_with["compiler"]
        assert "setuptools" in built_with
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
    assert json.loads((folder / "manifest.json").read_text())["tags"] == ["v1.0.0"]
    assert git(checkout, "status", "--porcelain") == ""  # dist/ ignores itself


@pytest.mark.parametrize("version", PYTHONS)
@pytest.mark.parametrize(("major", "minor"), [(12, 9), (13, 5)])
def test_each_major_was_built_against_its_own_inputs(released, tmp_path, version, major, minor):
    python = python_prefix(version) / "bin/python"
    install = [find_uv_bin(), "-q", "pip", "install", "-p", python, "--target", tmp_path]
    folder, abi = Path(released["folder"]), "cp" + version.replace(".", "")
    wheels = [*folder.glob(f"*-{abi}-*.whl"), *folder.glob("*-any.whl")]
    subprocess.run([*install, *wheels, f"cuda-bindings=={major}.*"], check=True)
    base, top = json.loads(subprocess.check_output([python, "-c", REPORT], cwd=tmp_path))
    expected = major * 1000 + minor * 10
    assert base["CUDA_VERSION"] == top["CUDA_VERSION"] == top["SIBLING_CUDA_VERSION"] == expected
    assert base["BINDINGS"].startswith(f"{major}.{minor}.")
    assert base["TOOLKIT"] == base["TOOLKIT_IN_OWN_SETTING"] == "/wheelweld/cuda"
    assert base["ANSWER"] == 42  # from the library that only the container had
    assert not (tmp_path / "demo/__init__.py").exists()


def test_no_binary_keeps_the_runpath_of_the_image_s_python(released):
    for wheel in Path(released["folder"]).glob("*manylinux*"):
        with zipfile.ZipFile(wheel) as archive:
            for name in filter(lambda name: name.endswith(".so"), archive.namelist()):
                tags = ELFFile(io.BytesIO(archive.read(name))).get_section_by_name(".dynamic")
                paths = [
                    getattr(t, k, None) for t in tags.iter_tags() for k in ("rpath", "runpath")
                ]
                assert set(paths) <= {None, "$ORIGIN/../../demo_base.libs"}


def test_a_part_from_another_checkout_has_the_same_bytes_and_joins(
    wheelweld, released, checkout, tmp_path
):
    clone, parts = tmp_path / "another, longer path", tmp_path / "parts"
    git(tmp_path, "clone", "-q", checkout, clone)
    fresh = {"WHEELWELD_CACHE_DIR": str(tmp_path / "cache"), "TZ": "Asia/Tokyo"}
    options = "--python=3.12", "--no-cache", "-o", parts / "new"
    part = wheelweld(clone, "release", *options, umask=0o077, **fresh)
    assert not part["complete"]
    assert not (parts / "new/SHA256SUMS").exists()
    first = {entry["file"]: entry["sha256"] for entry in released["files"]}
    assert {entry["file"]: entry["sha256"] for entry in part["files"]} == {
        name: digest for name, digest in first.items() if "cp311" not in name
    }

    shutil.copytree(released["folder"], parts / "old", ignore=shutil.ignore_patterns("*cp312*"))
    wheelweld(clone, "release", "--join", parts, "-o", tmp_path / "joined")
    for name in ("SHA256SUMS", "manifest.json"):
        assert (tmp_path / "joined" / name).read_text() == Path(
            released["folder"], name
        ).read_text()


def test_a_compile_error_is_shown_with_its_log_and_nothing_is_written(wheelweld, tmp_path):
    root = copy_project(tmp_path / "checkout", "release-monorepo")
    with (root / "packages/base/demo/base/_built.c").open("a") as source:
        source.write("#if CUDA_VERSION >= 13000\n#error not ported yet\n#endif\n")
    error = wheelweld(root, "release", "--python=3.11", status=1)["error"]
    assert error.startswith("demo-base cu13 cp311-manylinux_x86_64 failed to build:")
    assert "error: #error not ported yet" in error.splitlines()[1]
    assert Path(error.rpartition("full log: ")[2].splitlines()[0]).is_file()
    assert not (root / "dist").exists()


def test_python_code_for_each_major_and_abi3_code_for_none(wheelweld, tmp_path):
    result = wheelweld(copy_project(tmp_path, "python-and-abi3"), "release")
    stable, words = (entry for entry in result["files"] if entry["file"].endswith(".whl"))
    assert stable["file"].startswith("stable-1.0-cp311-abi3-manylinux")
    assert (stable["majors"], list(words["majors"])) == ({}, ["12", "13"])
    wheel = Path(result["folder"], "words-1.0-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        for major in (12, 13):
            assert archive.read(files_under(wheel, major)["words.py"]) == b"MAJOR = %d" % major


def test_another_toolkit_is_refused_in_the_container_too(wheelweld, sample):
    root = sample("c-module")
    edit(root / "setup.py", '.c"]', '.c"], include_dirs=["other"]')
    files = {"other/cuda.h": "#define CUDA_VERSION 12040", "MANIFEST.in": "graft other"}
    write(root, files | {"ci/versions.yml": "cuda: {13: {toolkit: 13.5.1}}\npython: [3.11]"})
    error = wheelweld(root, "release", "--python=3.11", status=1)["error"]
    assert "the CUDA 13.5 build used /project/other/cuda.h, of CUDA 12.4" in error
