"""A repository that an earlier release set up stays in use, and can be upgraded."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.frozen import losses
from support.git import git
from support.projects import edit, snapshot
from wheelweld.cli import main
from wheelweld.scaffolding.starters import scripts

WORDS = "libraries/words"
PIN = "ci/wheelweld-requirements.txt"
SOURCE = "git+https://example.org/wheelweld@v9"


def changed(repository):
    return {line[3:] for line in git(repository, "status", "--porcelain", "-uall").splitlines()}


def settings_of(package):
    return tomllib.loads((package / "pyproject.toml").read_text())


def test_init_keeps_every_file_that_is_there(repository):
    before = snapshot(repository)
    assert main(["init"]) == 0
    after = snapshot(repository)
    assert {name: after[name] for name in before} == before


def test_a_refresh_upgrades_what_init_wrote_and_keeps_every_setting(repository):
    packages = [copy.parent for copy in Path().glob("libraries/*/.wheelweld")]
    before = [settings_of(package) for package in packages]
    assert main(["init", "--refresh", "--requirement", SOURCE]) == main(["init", "--check"]) == 0
    assert {path: path.read_text() for path in scripts()} == scripts()
    assert Path(PIN).read_text().endswith(f"\nwheelweld[nox,release] @ {SOURCE}\n")
    parts = ("pyproject.toml", ".wheelweld/wheelweld_backend.py")
    generated = [package / part for package in packages for part in parts]
    assert changed(repository) <= {PIN, *map(Path.as_posix, [*generated, *scripts()])}
    assert list(losses(before, [*map(settings_of, packages)], {"format", "toolkit"})) == []


def test_a_checkout_with_crlf_is_upgraded_and_keeps_its_line_endings(repository):
    present = [path for path in (*scripts(), Path(PIN)) if path.exists()]
    for path in present:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert main(["init", "--refresh", "--requirement", SOURCE]) == 0
    assert {path: path.read_text() for path in scripts()} == scripts()
    assert all(p.read_bytes().count(b"\r\n") == p.read_bytes().count(b"\n") for p in present)


@pytest.mark.parametrize("name", ["noxfile.py", ".github/workflows/ci.yml"])
def test_a_refresh_names_an_edited_script_and_leaves_it(repository, capsys, name):
    edit(repository / name, "wheelweld-requirements.txt", "other-requirements.txt")
    before = (repository / name).read_bytes()
    assert main(["init", "--refresh"]) == 0
    assert (repository / name).read_bytes() == before
    assert f"kept       {Path(name)}  (edited, so not updated" in capsys.readouterr().out
    others = scripts()
    del others[Path(name)]
    assert {path: path.read_text() for path in others} == others


def test_version_sets_a_version_and_its_pin(repository):
    assert main(["version", "plain", "1.1"]) == 0
    assert settings_of(repository / "libraries/plain")["project"]["version"] == "1.1"
    assert settings_of(repository / WORDS)["project"]["dependencies"][0] == "frozen-plain==1.1"


def test_the_noxfile_has_its_sessions(repository):
    # The noxfile installs wheelweld there, unless that is where it already runs.
    (repository / ".nox").mkdir()
    (repository / ".nox/wheelweld").symlink_to(sys.prefix)
    listed = subprocess.check_output([sys.executable, "-m", "nox", "--list"], text=True)
    sessions = re.findall(r"^([*-] \S+) ->", listed, re.M)
    assert {*sessions} >= {"- test(cu12)", "- test(cu13)", "- release", "- nightly"}
    assert [session for session in sessions if session.startswith("*")] == ["* build"]
