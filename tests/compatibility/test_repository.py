"""A repository that release 0.1.0 set up stays in use."""

import re
import subprocess
import sys
import tomllib

from support.frozen import losses
from support.git import git
from support.projects import snapshot
from wheelweld.cli import main

WORDS = "libraries/words"


def changed(repository):
    return {line[3:] for line in git(repository, "status", "--porcelain", "-uall").splitlines()}


def settings_of(package):
    return tomllib.loads((package / "pyproject.toml").read_text())


def test_init_keeps_every_file_that_is_there(repository):
    before = snapshot(repository)
    assert main(["init"]) == 0
    after = snapshot(repository)
    assert {name: after[name] for name in before} == before


def test_a_refresh_changes_only_what_is_generated_and_keeps_every_setting(repository):
    before = settings_of(repository / WORDS)
    assert main(["init", "--refresh"]) == main(["init", "--check"]) == 0
    generated = {f"{WORDS}/pyproject.toml", f"{WORDS}/.wheelweld/wheelweld_backend.py"}
    assert changed(repository) <= generated
    assert list(losses(before, settings_of(repository / WORDS), {"format", "toolkit"})) == []


def test_version_sets_a_version_and_its_pin(repository):
    assert main(["version", "plain", "1.1"]) == 0
    assert settings_of(repository / "libraries/plain")["project"]["version"] == "1.1"
    assert settings_of(repository / WORDS)["project"]["dependencies"] == ["frozen-plain==1.1"]


def test_the_noxfile_has_its_sessions(repository):
    # The noxfile installs wheelweld there, unless that is where it already runs.
    (repository / ".nox").mkdir()
    (repository / ".nox/wheelweld").symlink_to(sys.prefix)
    listed = subprocess.check_output([sys.executable, "-m", "nox", "--list"], text=True)
    sessions = re.findall(r"^([*-] \S+) ->", listed, re.M)
    assert {*sessions} >= {"- test(cu12)", "- test(cu13)", "- release", "- nightly"}
    assert [session for session in sessions if session.startswith("*")] == ["* build"]
