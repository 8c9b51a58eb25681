"""A program that was written against release 0.1.0's commands keeps working."""

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig

import pytest

from support.frozen import FROZEN, losses
from support.projects import Wheelweld
from wheelweld.cli import main, make_parser

OUTPUTS = {file.stem: json.loads(file.read_text()) for file in sorted(FROZEN.glob("outputs/*"))}
MATRICES = [name for name in OUTPUTS if name.startswith("matrix")]
# Wording, measurements, and what depends on the index or on the cache.
LOOSE = {
    *("error", "faults", "fix", "loaded", "message", "notes", "reason"),
    *("modules", "seconds", "size"),
    *("bindings", "imported_with", "imports"),
}

as_when_frozen = pytest.mark.skipif(
    (sysconfig.get_platform(), sys.version_info[:2]) != ("linux-x86_64", (3, 11)),
    reason="the frozen commands name Python 3.11 on linux-64",
)


@pytest.fixture(scope="module")
def wheelweld(tmp_path_factory):
    return Wheelweld(tmp_path_factory.mktemp("wheelweld"))


@pytest.fixture
def again(committed, wheelweld, monkeypatch, capfd):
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
        old = OUTPUTS[name]
        status = main(shlex.split(old["command"])[1:])
        printed = capfd.readouterr()
        assert status == old["status"], printed.err
        assert {*re.findall(r"^(\w+)<<", step_outputs.read_text(), re.M)} >= {*old["step_outputs"]}
        return old["stdout"], json.loads(printed.out.replace(str(committed), "@TOP@"))

    yield again
    shutil.rmtree(committed / "out", ignore_errors=True)


@pytest.mark.parametrize("line", (FROZEN / "command-lines.txt").read_text().splitlines())
def test_every_flag_is_still_taken(line):
    arguments = shlex.split(line)[1:]
    command = next(word for word in arguments if not word.startswith("-"))
    assert make_parser([command]).parse_args(arguments).command == command


@as_when_frozen
@pytest.mark.parametrize("name", sorted(OUTPUTS.keys() - {*MATRICES, "release-join"}))
def test_a_command_on_old_files_says_all_that_it_said(again, name):
    assert list(losses(*again(name), LOOSE)) == []


def test_an_old_release_folder_joins_and_loses_nothing(again, committed):
    assert list(losses(*again("release-join"), LOOSE - {"bindings", "size"})) == []
    for file in (FROZEN / "release").iterdir():
        old, new = file.read_bytes(), (committed / "out" / file.name).read_bytes()
        if file.suffix == ".json":
            loose = {"format", "wheelweld", "imports"}
            assert list(losses(json.loads(old), json.loads(new), loose)) == []
        else:
            assert new == old


@pytest.mark.parametrize("name", MATRICES)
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
