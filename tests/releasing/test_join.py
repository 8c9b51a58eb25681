"""The verification of a release, on wheels that hold Python modules in place of binaries."""

import hashlib
import json
import shutil
import sys
from dataclasses import replace

import pytest

from merge_wheels import Stamp
from support.git import commit_all, git
from support.parts import HERE, LINUX, MACHINE, MANYLINUX, STAMPS
from support.projects import write
from support.wheels import make_sdist, make_wheel
from wheelweld.building.distributions import read_distribution
from wheelweld.cli import main
from wheelweld.files import sha256
from wheelweld.releasing import record


def test_parts_join_into_a_sealed_folder(repo):
    result = repo.join("--tag", "v1.0")
    uploads = sorted(path for path in repo.out.iterdir() if path.suffix in (".whl", ".gz"))
    assert len(uploads) == 2 + 1 + 4
    assert (repo.out / "SHA256SUMS").read_text().splitlines() == [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}" for path in uploads
    ]
    manifest = repo.manifest()
    assert (manifest["format"], manifest["tags"], manifest["commit"]) == (1, ["v1.0"], repo.commit)
    assert manifest["files"][0]["majors"]["13"] == {
        "toolkit": "13.5",
        "bindings": "13.5.1",
        "bindings_floor": "13.0.3",
        "built_with": {"commit": repo.commit, "python": "3.11"},
    }
    assert result["complete"]
    assert [entry["imported_with"] for entry in result["files"]] == [[]] * 7
    assert f"imported on {LINUX}/3.11, {LINUX}/3.12, win-64/3.11, win-64/3.12" in result["notes"][0]


def test_a_folder_joins_in_place_and_loses_its_seal_when_it_no_longer_passes(repo):
    repo.join()
    assert main(["release", "--join", str(repo.out)]) == 0
    (repo.out / "plain-1.0.tar.gz").unlink()
    assert main(["release", "--join", str(repo.out)]) == 1
    assert not (repo.out / "SHA256SUMS").exists()
    assert not (repo.out / "manifest.json").exists()


def test_all_wheels_get_the_same_requirements_with_markers(repo):
    for python in ("3.11", "3.12"):
        repo.part(python, "win_amd64", pin=">=1.0")
    repo.part("3.12", MANYLINUX, pin="~=1.0")
    repo.join()
    (requires,) = {read_distribution(wheel).requires for wheel in repo.out.glob("core-*.whl")}

    def plain(system, python):
        where = {"sys_platform": system, "platform_machine": MACHINE, "python_version": python}
        return [
            str(r.specifier) for r in requires if r.name == "plain" and r.marker.evaluate(where)
        ]

    assert (plain("linux", "3.11"), plain("linux", "3.12")) == (["==1.0"], ["~=1.0"])
    assert plain("win32", "3.11") == plain("win32", "3.12") == [">=1.0"]
    sums = (repo.out / "SHA256SUMS").read_text()
    assert all(sha256(wheel) in sums for wheel in repo.out.glob("*.whl"))
    assert main(["release", "--join", str(repo.out)]) == 0
    assert (repo.out / "SHA256SUMS").read_text() == sums


def test_an_abi3_wheel_keeps_its_requirements_on_later_pythons(repo):
    repo.part("3.12", MANYLINUX, abi="cp312-abi3", pin="~=1.0")
    repo.join()
    requires = read_distribution(next(repo.out.glob("core-*-abi3-*.whl"))).requires
    for python, pin in {"3.11": "==1.0", "3.12": "~=1.0", "3.13": "~=1.0", "3.20": "~=1.0"}.items():
        where = {"sys_platform": "linux", "platform_machine": MACHINE, "python_version": python}
        applying = [r for r in requires if r.name == "plain" and r.marker.evaluate(where)]
        assert [str(r.specifier) for r in applying] == [pin]


def test_everything_missing_is_listed_with_the_command_that_makes_it(repo):
    shutil.rmtree(repo.parts / "win_amd64-3.12")
    for sdist in repo.parts.glob("*/plain-1.0.tar.gz"):
        sdist.unlink()
    said = repo.refusal()
    assert "plain has no sdist" in said
    assert "core has no wheel for win-64, Python 3.12\n" in said
    assert "fix: wheelweld release --platform win-64 --python 3.12" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stamps": {12: STAMPS[12]}}, "has no build for CUDA 13"),
        ({"stamps": STAMPS | {11: Stamp(11, "11.8", "11.8.7", "11.8.7")}}, "holds CUDA 11"),
        ({"stamps": STAMPS | {13: Stamp(13, "13.0", "13.0.3", "13.0.3")}}, "CUDA 13.0, not 13.5"),
        ({"stamps": STAMPS | {13: Stamp(13, "13.5", "13.5.1", "13.5.0")}}, "floor 13.5.0, not"),
        (
            {"stamps": STAMPS | {13: replace(STAMPS[13], built_with={"commit": "0ld"})}},
            "was built from 0ld, but the checkout is at",
        ),
        ({"pin": "==0.9"}, "core requires plain==0.9, but plain is at 1.0"),
        ({"pin": " @ file:///plain.whl"}, "indexes refuse a URL"),
        ({"abi": "cp311-abi3"}, "are for the same platform and Python"),
    ],
)
def test_one_wrong_wheel_stops_even_a_snapshot(repo, options, message):
    repo.part("3.12", "win_amd64", **options)
    assert message in repo.refusal("--snapshot")


@pytest.mark.parametrize(
    ("name", "version", "tag", "message"),
    [
        ("other", "1.0", "py3-none-any", "is of no package of this project"),
        ("core", "0.9", "cp311-cp311-win_amd64", "core has files of version 0.9 and 1.0"),
        ("core", "1.0", f"cp311-cp311-linux_{MACHINE}", "is not repaired"),
        ("core", "1.0", "cp314-cp314-win_amd64", "is for no declared platform and Python"),
        ("plain", "1.0", "py3-none-any", "differs from"),
    ],
)
def test_a_file_that_does_not_belong_is_refused(repo, name, version, tag, message):
    make_wheel(repo.parts, {"stray.py": ""}, name=name, version=version, tag=tag)
    repo.record(repo.parts)
    assert message in repo.refusal()


def test_a_cut_off_file_is_refused(repo):
    for file in (repo.parts / "win_amd64-3.11").glob("core-*"):
        file.write_bytes(file.read_bytes()[:-40])
    assert repo.refusal().count("is damaged") == 2


def test_a_finding_of_the_check_stops_the_release(repo):
    for wheel in repo.parts.glob("*/plain-*.whl"):
        wheel.write_bytes(wheel.read_bytes().replace(b"plain.py", b"plaim.py"))
        repo.record(wheel.parent)
    assert "bad-record" in repo.refusal()


def test_files_in_the_output_folder_are_neither_released_nor_lost(repo):
    old = make_wheel(repo.out, {"plain.py": ""}, name="plain", version="0.9")
    assert f"no part of this release: {old.name}" in repo.refusal()
    old.unlink()
    (repo.out / "manifest.json").write_text('{"name": "a web app"}')
    assert "would be replaced" in repo.refusal()
    assert repo.manifest() == {"name": "a web app"}


def test_the_sdist_of_a_windows_part_gives_way(repo):
    for part in repo.parts.glob("win_*"):
        make_sdist(part, name="plain", metadata=["Requires-Python: >=3"])
        repo.record(part)
    repo.join()
    linux = repo.parts / f"{MANYLINUX}-3.11/plain-1.0.tar.gz"
    assert (repo.out / linux.name).read_bytes() == linux.read_bytes()


def pure_part(repo, name, code, **recorded):
    """It has no wheel that would tell its platform."""
    folder = repo.parts / name
    wheel = make_wheel(folder, {"plain.py": code}, name="plain")
    record.write(folder, {wheel.name: record.Entry(sha256(wheel), repo.commit, **recorded)})
    return wheel


def test_of_pure_parts_the_one_with_crlf_or_from_windows_gives_way(repo):
    for wheel in repo.parts.glob("*/plain-*.whl"):
        wheel.unlink()
    pure_part(repo, "a", "a = 1\r\n")
    pure_part(repo, "b", "a = 1\n# as a backend has it there\n", made_on_windows=True)
    plain = pure_part(repo, "c", "a = 1\n")
    repo.join()
    assert (repo.out / plain.name).read_bytes() == plain.read_bytes()
    shutil.rmtree(repo.out)
    pure_part(repo, "a", "a = 2\r\n")
    assert "differs from" in repo.refusal()


def test_an_abi3_wheel_serves_later_pythons_and_comes_from_the_oldest(repo):
    repo.all_parts(abi="cp311-abi3")
    wheels = [entry for entry in repo.join()["files"] if entry["majors"]]
    assert [wheel["majors"]["12"]["built_with"]["python"] for wheel in wheels] == ["3.11"] * 2


def test_a_python_that_the_package_does_not_support_needs_no_wheel(repo):
    shutil.rmtree(repo.parts)
    for platform in (MANYLINUX, "win_amd64"):
        repo.part("3.12", platform, supports=">=3.12.2")
    assert len(repo.join()["files"]) == 2 + 1 + 2


@pytest.mark.parametrize(("version", "kind"), [("1.1.dev3", "dev"), ("1.0+site", "local")])
def test_dev_and_local_versions_pass_only_as_a_snapshot(repo, version, kind):
    repo.declare(version)
    repo.all_parts()
    assert f"core {version} is a {kind} version" in repo.refusal("--tag", "")
    repo.join("--snapshot")
    assert repo.manifest()["snapshot"] is True


def test_versions_must_match_the_tag(repo, index):
    repo.declare("2.0rc1")
    repo.all_parts()
    assert "plain is at 1.0, but the tag 'v2.0rc1' says 2.0rc1" in repo.refusal("--tag", "v2.0rc1")
    assert "did you mean 'core'" in repo.refusal("--tag", "croe-v2.0rc1")
    assert "the tag 'main' names no version" in repo.refusal("--tag", "main")
    git(repo.root, "tag", "nightly")
    git(repo.root, "tag", "core-v2.1")
    assert "core is at 2.0rc1, but the tag 'core-v2.1' says 2.1" in repo.refusal()
    git(repo.root, "tag", "-d", "core-v2.1")
    assert "compared with none" in repo.join()["notes"][-1]
    repo.join("--tag", "refs/tags/core-v2.0rc1")


def test_a_tag_stands_for_one_clean_commit(repo):
    git(repo.root, "tag", "v1.0")
    (repo.root / "packages/core/new.py").write_text("")
    assert "changes that are not committed" in repo.refusal()
    repo.commit = commit_all(repo.root)
    repo.all_parts()
    assert "HEAD is not the commit that has the tag 'v1.0'" in repo.refusal("--tag", "v1.0")
    assert "HEAD is not the commit that has the tag 'v1.0'" in repo.refusal()


@pytest.mark.skipif(HERE != "linux-x86_64", reason="the wheels are for linux-64")
@pytest.mark.tier("slow")
def test_every_module_must_import_beside_the_floor_and_the_newest_bindings(empty):
    python = f"3.{sys.version_info.minor}"
    empty.declare(pythons=python, platforms="linux-64")
    code = "import cuda.bindings as b; assert b.__version__ != '13.0.3', 'needs newer bindings'"
    empty.part(python, "manylinux_2_17_x86_64", code=code)
    said = empty.refusal()
    assert "cuda-bindings 13.0.3" in said
    assert "core._impl" in said
    assert "needs newer bindings" in said
    assert "12.9" not in said.partition("error:")[2]

    empty.part(python, "manylinux_2_17_x86_64")
    floor12, newest12, floor13, newest13 = empty.join()["files"][0]["imported_with"]
    assert (floor12, floor13) == ("12.9.4", "13.0.3")
    assert newest12.startswith("12.")
    assert newest13.startswith("13.")


def test_the_plan_has_one_part_for_each_platform_and_python(empty, capsys, monkeypatch):
    empty.declare(platforms="linux-aarch64, win-64")
    monkeypatch.setenv("GITHUB_OUTPUT", str(empty.root / "output"))
    assert main(["release", "--plan", "--python", "3.12"]) == 0
    printed = capsys.readouterr().out
    assert json.loads(printed)["include"] == [
        {"PLATFORM": "linux-aarch64", "PY_VER": "3.12", "RUNNER": "ubuntu-24.04-arm"},
        {"PLATFORM": "win-64", "PY_VER": "3.12", "RUNNER": "windows-latest"},
    ]
    assert printed in (empty.root / "output").read_text()


@pytest.mark.parametrize(
    ("toolkit", "runner"),
    [("12.9.1", "windows-2022"), ("13.1.1", "windows-2022"), ("13.2.0", "windows-latest")],
)
def test_kernels_are_built_where_nvcc_accepts_the_compiler(empty, capsys, toolkit, runner):
    files = {
        "pyproject.toml": "[project]\nname = 'k'\nversion = '1'",
        "CMakeLists.txt": "project(k LANGUAGES CUDA)",
        "ci/versions.yml": f"cuda: {{{toolkit[:2]}: {{toolkit: {toolkit}}}}}\nplatforms: [win-64]",
    }
    write(empty.root, files)
    assert main(["release", "--plan"]) == 0
    assert {part["RUNNER"] for part in json.loads(capsys.readouterr().out)["include"]} == {runner}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--platform", "win-64"], 1, "cannot be built on"),
        ([], 1, "core 1.1.dev0 is a dev version"),
        (["--platform", "win-64", "--tag", "v1.0"], 1, "but the tag 'v1.0' says 1.0"),
        (["--platform", "win64"], 2, "did you mean 'win-64'?"),
        (["--platform", "win-64", "--python", "3.9"], 2, "choose from 3.11, 3.12"),
        (["--snapshot", "--tag", "v1.0"], 2, "a snapshot has no tag"),
        (["--join", ".", "--python", "3.11"], 2, "--join verifies the whole release"),
        (["--join", "nowhere"], 2, "'nowhere' is not a folder"),
        (["--join", "ci"], 1, "holds no wheels or sdists"),
    ],
)
def test_what_cannot_succeed_is_refused_before_any_build(empty, capsys, arguments, status, message):
    empty.declare("1.1.dev0")
    assert main(["release", *arguments]) == status
    assert message in capsys.readouterr().err
    assert not (empty.root / "dist").exists()


def test_a_split_set_is_released_as_one(repo):
    repo.all_parts(split=True)
    repo.part("3.12", "win_amd64", split=True, pin=">=1.0")  # so their requirements are rewritten
    files = repo.join("--tag", "v1.0")["files"]
    parts = [entry for entry in files if entry.get("part_of") == "core"]
    assert len(parts) == 4 * 3
    assert all(entry["upload"] for entry in files)
    assert {e["package"]: [*e["majors"]] for e in parts} == {
        "core-common": [],
        "core-cu12": ["12"],
        "core-cu13": ["13"],
    }
    shutil.rmtree(repo.out)
    next(repo.parts.glob("*/core_cu13-*")).unlink()
    assert "is not beside it" in repo.refusal()


def test_a_package_with_no_sdist(repo):
    with (repo.root / "packages/core/pyproject.toml").open("a") as settings:
        settings.write("sdist = false\n")
    repo.commit = commit_all(repo.root)
    repo.all_parts()
    assert "is an sdist, and the package says sdist = false" in repo.refusal()
    for sdist in repo.parts.glob("*/core-*.tar.gz"):
        sdist.unlink()
    assert repo.join()["complete"]
