"""A program that was written against an earlier release's commands keeps working."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest
from uv import find_uv_bin

from support.frozen import FROZEN, RELEASES, losses
from support.projects import Wheelweld
from wheelweld.cli import main, make_parser

OUTPUTS = {
    (release, file.stem): json.loads(file.read_text())
    for release in RELEASES
    for file in sorted(FROZEN.glob(f"{release}/outputs/*"))
}
COMMAND_LINES = sorted(
    {line for file in FROZEN.glob("*/command-lines.txt") for line in file.read_text().splitlines()}
)
# Wording, measurements, and what depends on the index or on the cache.
LOOSE = {
    *("error", "faults", "fix", "loaded", "message", "notes", "reason"),
    *("modules", "seconds", "size"),
    *("bindings", "compile_commands", "imported_with", "imports", "installed"),
}

as_when_frozen = pytest.mark.skipif(
    (sysconfig.get_platform(), sys.version_info[:2]) != ("linux-x86_64", (3, 11)),
    reason="the frozen commands name Python 3.11 on linux-64",
)


@pytest.fixture(scope="module")
def wheelweld(tmp_path_factory):
    return Wheelweld(tmp_path_factory.mktemp("wheelweld"))


@pytest.fixture
def again(release, committed, wheelweld, monkeypatch, capfd):
    """Runs a frozen command once more, and gives what it printed then and now.

    All run in one folder and with one cache, so that `test` finds what `build` built.
    """
    step_outputs = committed / "step-outputs"
    step_outputs.write_text("")
    monkeypatch.chdir(committed / "repository")
    for variable in os.environ.keys() - wheelweld.variables.keys():
        monkeypatch.delenv(variable)
    for variable, value in (wheelweld.variables | {"GITHUB_OUTPUT": str(step_outputs)}).items():
        monkeypatch.setenv(variable, value)

    def again(name):
        old = OUTPUTS[release, name]
        status = main(shlex.split(old["command"])[1:])
        printed = capfd.readouterr()
        assert status == old["status"], printed.err
        assert {*re.findall(r"^(\w+)<<", step_outputs.read_text(), re.M)} >= {*old["step_outputs"]}
        return old["stdout"], json.loads(printed.out.replace(str(committed), "@TOP@"))

    yield again
    for output in ("out", "repository/test-results"):
        shutil.rmtree(committed / output, ignore_errors=True)


def frozen_outputs(is_wanted):
    return pytest.mark.parametrize(("release", "name"), [o for o in OUTPUTS if is_wanted(o[1])])


def point_locks_at_the_index(results):
    """A frozen lock has @FILES@ for the index's server. Each file gets its URL on this index."""
    for lock in results.rglob("pylock.toml"):
        text = lock.read_text()
        from_index = [p for p in tomllib.loads(text)["packages"] if "wheels" in p]
        found = subprocess.check_output(
            [find_uv_bin(), "pip", "compile", "-", "-q", "--no-deps", "--format=pylock.toml"],
            input="\n".join(f"{package['name']}=={package['version']}" for package in from_index),
            text=True,
        )
        for url in re.findall(r'url = "([^"]+)"', found):
            text = re.sub(rf'@FILES@[^"]*/{re.escape(url.rpartition("/")[2])}', url, text)
        lock.write_text(text)


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_every_flag_is_still_taken(line):
    arguments = shlex.split(line)[1:]
    command = next(word for word in arguments if not word.startswith("-"))
    assert make_parser([command]).parse_args(arguments).command == command


@as_when_frozen
@frozen_outputs(lambda name: not name.startswith(("matrix", "release-join", "run-")))
def test_a_command_on_old_files_says_all_that_it_said(again, name):
    assert list(losses(*again(name), LOOSE)) == []


@as_when_frozen
@pytest.mark.tier("slow")
@frozen_outputs(lambda name: name.startswith("run-"))
def test_old_results_are_replayed_and_blamed_against(again, committed, name):
    point_locks_at_the_index(committed / "results")
    old, new = again(name)
    if name == "run-blame":  # the index may have moved on, which adds changes and reruns
        assert all(change in new["jobs"][0]["changes"] for change in old["jobs"][0]["changes"])
        assert new["culprits"] == old["culprits"]
        assert list(losses(old["jobs"], new["jobs"], LOOSE | {"changes", "reruns"})) == []
    else:
        assert list(losses(old, new, LOOSE - {"installed"})) == []


def test_an_old_release_folder_joins_and_loses_nothing(again, release, committed):
    assert list(losses(*again("release-join"), LOOSE - {"bindings", "size"})) == []
    for file in (FROZEN / release / "release").iterdir():
        old, new = file.read_bytes(), (committed / "out" / file.name).read_bytes()
        if file.suffix == ".json":
            loose = {"format", "wheelweld", "imports"}
            assert list(losses(json.loads(old), json.loads(new), loose)) == []
        else:
            assert new == old


@frozen_outputs(lambda name: name.startswith("matrix"))
def test_every_job_keeps_its_id_and_its_values(again, name):
    old, new = ({job["ID"]: job for job in said["include"]} for said in again(name))
    assert list(losses(old, new)) == []


@pytest.mark.parametrize(
    ("new", "lost"),
    [
        ({"ok": True, "n": [{"size": 2.5, "added": 1}], "added": 1}, []),
        ({"ok": True, "n": [{"bytes": 1}]}, [".n[0].size is gone"]),
        ({"ok": True, "n": [{"size": "1"}]}, [".n[0].size was 1, and is '1'"]),
        ({"ok": False, "n": []}, [".ok was True, and is False", ".n had 1 items, and has 0"]),
    ],
)
def test_what_counts_as_a_loss(new, lost):
    assert list(losses({"ok": True, "n": [{"size": 1}]}, new, {"size"})) == lost
