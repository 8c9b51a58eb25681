"""Where a release's files come from, where they were imported, and which are to be uploaded."""

import json
import shutil
import sys

import pytest

from support.git import commit_all, git
from support.parts import HERE, LINUX, MANYLINUX
from support.wheels import make_wheel
from wheelweld.building.distributions import read_distribution
from wheelweld.cli import main
from wheelweld.config.project import find_project
from wheelweld.config.targets import select_targets
from wheelweld.console import stderr_progress
from wheelweld.errors import WheelweldError
from wheelweld.releasing.imports import import_everything
from wheelweld.releasing.record import RECORD
from wheelweld.releasing.release_spec import ReleaseSpec, current_commit

on_linux_64 = pytest.mark.skipif(HERE != "linux-x86_64", reason="the wheels are for linux-64")


@pytest.mark.parametrize("name", ["plain-1.0.tar.gz", "plain-1.0-py3-none-any.whl"])
def test_a_file_with_no_stamp_must_come_from_the_commit_too(repo, name):
    (old := repo.parts / "old").mkdir()
    for copy in list(repo.parts.glob(f"*/{name}")):
        copy.replace(old / name)
    assert f"{name}: is in no {RECORD} beside it" in repo.refusal("--snapshot")
    repo.record(old, commit="0ld")
    assert f"{name}: was built from 0ld, but the checkout is at" in repo.refusal("--snapshot")
    repo.record(old)
    repo.join()


def test_a_file_that_was_replaced_after_its_part_is_refused(repo):
    for part in repo.parts.iterdir():
        make_wheel(part, {"plain.py": "stale = True"}, name="plain")
    assert "has changed since its part was built" in repo.refusal()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2}', "has format 2, and this wheelweld reads format 1"),
        ('{"format": 1, "files": {"a": {}}}', "is damaged"),
        ("[]", "is damaged"),
        ("", "is damaged"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused(repo, text, message):
    (repo.parts / "win_amd64-3.11" / RECORD).write_text(text)
    assert message in repo.refusal()


def test_the_manifest_and_the_summary_say_what_the_parts_imported(repo, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := repo.root / "dist/summary"))
    repo.record(repo.parts / "win_amd64-3.12", imports={"win-64/3.12": ["12.9.4", "13.0.3"]})
    repo.join()
    imports = {entry["file"]: entry["imports"] for entry in repo.manifest()["files"]}
    assert imports["core-1.0-cp312-cp312-win_amd64.whl"] == {"win-64/3.12": ["12.9.4", "13.0.3"]}
    assert imports["core-1.0-cp311-cp311-win_amd64.whl"] == {"win-64/3.11": []}
    assert imports["plain-1.0-py3-none-any.whl"]["win-64/3.12"] == ["12.9.4", "13.0.3"]
    assert "| 12 13 | 12.9.4 13.0.3 | - |" in summary.read_text()
    assert "| 12 13 | - | win-64/3.11 |" in summary.read_text()
    assert f"imported on {LINUX}/3.11, {LINUX}/3.12, win-64/3.11 |" in summary.read_text()


def test_an_import_beside_no_bindings_counts(repo):
    imports = {f"{LINUX}/3.11": ["none"]}
    repo.record(repo.parts / f"{MANYLINUX}-3.11", imports=imports)
    assert any(imports.items() <= entry["imports"].items() for entry in repo.join()["files"])


def test_an_import_of_another_build_does_not_count(repo):
    repo.all_parts(abi="cp311-abi3")
    repo.record(repo.parts / f"{MANYLINUX}-3.12", imports={f"{LINUX}/3.12": ["13.0.3"]})
    assert repo.join()["files"][0]["imports"] == {f"{LINUX}/3.11": [], f"{LINUX}/3.12": []}


@on_linux_64
@pytest.mark.tier("slow")
def test_real_parts_join_in_place_until_the_commit_moves_and_need_their_python(empty, capsys):
    python = f"3.{sys.version_info.minor}"
    empty.declare(pythons=f"{python}, 3.99", platforms="linux-64, win-64")
    shutil.rmtree(empty.root / "packages/core")
    (empty.root / "packages/plain/plain.py").write_text("")
    commit_all(empty.root)
    assert main(["release", "--python=3.99"]) == 1
    assert "cannot be imported here: Python 3.99 is not installed" in capsys.readouterr().err
    assert not (empty.root / "dist").exists()

    assert main(["release", "--platform=win-64"]) == 0
    assert main(["release", "--python", python]) == 0
    recorded = json.loads((empty.root / "dist/release" / RECORD).read_text())["files"]
    assert "13.0.3" in recorded["plain-1.0-py3-none-any.whl"]["imports"][f"linux-64/{python}"]
    assert main(["release", "--join", "dist/release"]) == 0
    git(empty.root, "commit", "--allow-empty", "-m", "Later")
    assert main(["release", "--join", "dist/release"]) == 1
    assert "but the checkout is at" in capsys.readouterr().err


@on_linux_64
def test_wheels_too_new_for_this_machine_fail_a_part_but_not_a_join(empty):
    empty.declare(pythons="3.11", platforms="linux-64")
    part = empty.part("3.11", "manylinux_2_99_x86_64")
    project, wheels = find_project(empty.root), list(map(read_distribution, part.glob("*.whl")))
    spec = ReleaseSpec.of(
        project, select_targets(project.versions), complete=True, tag="", snapshot=True
    )
    with pytest.raises(WheelweldError, match="C library is too old"):
        import_everything(spec, wheels, stderr_progress(), required=True)
    assert empty.join()["files"][0]["imports"] == {"linux-64/3.11": []}


def test_a_checkout_that_is_edited_during_the_build_is_refused(empty, capsys, monkeypatch):
    empty.declare(platforms=LINUX)
    shutil.rmtree(empty.root / "packages/core")
    edit = "open(os.environ['EDITED'], 'a').write('#')"
    script = f"import os, setuptools\n{edit}\nsetuptools.setup()\n"
    (empty.root / "packages/plain/setup.py").write_text(script)
    commit_all(empty.root)
    monkeypatch.setenv("EDITED", str(empty.root / "ci/versions.yml"))
    assert main(["release"]) == 1
    assert "the checkout changed during the build" in capsys.readouterr().err
    assert not (empty.root / "dist").exists()


@pytest.mark.parametrize(
    ("path", "state", "counts"),
    [
        ("ci/versions.yml", "edited", True),
        ("pyproject.toml", "new", True),
        ("include/shared.h", "edited", True),
        ("include/shared.h", "removed", True),
        ("packages/core/manifest.json", "new", True),
        ("notes.txt", "new", False),
    ],
)
def test_a_tag_needs_every_input_committed(repo, path, state, counts):
    (repo.root / "packages/core/a.c").write_text('#include "../../include/shared.h"\n')
    (file := repo.root / path).parent.mkdir(exist_ok=True)
    if state != "new":
        file.touch()
    commit = commit_all(repo.root)
    with file.open("a") as stream:
        stream.write("\n")
    if state == "removed":
        file.unlink()
    assert current_commit(find_project(repo.root)) == (f"{commit}-dirty" if counts else commit)
    assert ("changes that are not committed" in repo.refusal("--tag", "v1.0")) == counts


def test_a_build_for_a_release_that_reads_an_uncommitted_file_is_refused(empty, capsys):
    empty.declare(platforms=LINUX)
    shutil.rmtree(empty.root / "packages/core")
    script = (
        "import os, setuptools\nos.path.exists('../../an empty folder')\n"
        "open('../../notes.txt')\nsetuptools.setup()\n"
    )
    (empty.root / "packages/plain/setup.py").write_text(script)
    commit_all(empty.root)
    (empty.root / "notes.txt").touch()
    (empty.root / "an empty folder").mkdir()  # which is no reason to refuse
    assert main(["release"]) == 1
    assert "needs ../../notes.txt, which is not in the commit" in capsys.readouterr().err
    assert not (empty.root / "dist").exists()


def test_a_release_inside_a_package_is_no_change(repo):
    repo.out = repo.root / "packages/core/out"
    repo.join("--tag", "v1.0")
    assert current_commit(find_project(repo.root)) == repo.commit


@pytest.mark.parametrize("broken", ["HEAD", "index", "program"])
def test_a_repository_that_git_cannot_read_is_refused(repo, monkeypatch, broken):
    if broken == "program":
        monkeypatch.setenv("PATH", str(repo.root))
    else:
        (repo.root / ".git" / broken).write_text("garbage")
    assert "git cannot tell which commit this is" in repo.refusal("--tag", "v1.0")


@pytest.mark.parametrize(
    ("option", "packages"),
    [
        *((f"--tag={tag}", {"core"}) for tag in ("core-v1.0", "core-1.0", "core/v1.0", "Core@1.0")),
        *((f"--tag={tag}", {"core", "plain"}) for tag in ("v1.0", "1.0", "")),
        ("--snapshot", set()),
    ],
)
@pytest.mark.usefixtures("index")
def test_only_the_packages_that_the_tag_names_are_for_upload(repo, monkeypatch, option, packages):
    monkeypatch.setenv("GITHUB_OUTPUT", str(output := repo.root / "dist/output"))
    repo.join(option)
    entries = repo.manifest()["files"]
    wanted = [entry["file"] for entry in entries if entry["package"] in packages]
    assert [entry["file"] for entry in entries if entry["upload"]] == wanted
    heading, *named, _ = output.read_text().split()
    assert (heading.partition("<<")[0], named) == ("uploads", wanted)
