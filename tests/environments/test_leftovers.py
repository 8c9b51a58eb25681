"""What a killed run leaves is removed by a later one, and nothing else is."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.projects import write
from wheelweld import files
from wheelweld.cli import main
from wheelweld.environments.cache import cache_folder, made_once
from wheelweld.environments.scratch import scratch_folder

HALF_WAY = Path(__file__).with_name("half_way.py")


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a run that stops with a scratch folder, a draft and a cache entry half made."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    runs = []

    def start(name):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        runs.append(subprocess.Popen([sys.executable, HALF_WAY, name], **pipes))
        runs[-1].stdout.readline()
        return runs[-1]

    yield start
    for run in runs:
        run.kill()
        run.communicate()


def test_a_later_run_clears_up_after_the_dead_and_not_the_living(tmp_path, start):
    def left():
        return [file.read_text() for file in tmp_path.rglob("*") if file.is_file()]

    _, dead = start("alive"), start("dead")
    dead.kill()
    dead.wait()
    assert left().count("dead") == 3
    with scratch_folder():
        files.write_text(tmp_path / "dist/other", "")
        made_once(cache_folder("wheels") / "other", lambda folder: None)
    assert (left().count("dead"), left().count("alive")) == (0, 3)
    assert len(list((tmp_path / "tmp").iterdir())) == 2  # the living run's folder and its lock


def test_clean_takes_only_what_wheelweld_made(tmp_path, start):
    run = start("dead")
    run.kill()
    run.wait()
    ours = made_once(cache_folder("wheels") / "ours", lambda folder: write(folder, {"a": "a"}))
    theirs = ["v2.3/wheels/linux/a", "v3/builds/x/a", "v2/wheels/mine/a", "v2/toolkits/x.part/a"]
    write(tmp_path / "cache", dict.fromkeys(theirs, "mine"))
    assert main(["clean"]) == 0
    assert all((tmp_path / "cache" / name).exists() for name in theirs)
    assert not ours.exists()
    assert not [*tmp_path.glob("tmp/*"), *tmp_path.glob("cache/v2/wheels/*.part")]
