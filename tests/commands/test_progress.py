"""`-v`, `-q`, and how far a build is."""

import json
import threading
from types import SimpleNamespace

import pytest

from support.projects import Wheelweld, write
from wheelweld.building.build_progress import output_of
from wheelweld.console import Output, PlainProgress


class Listener(PlainProgress):
    _SECONDS_BETWEEN_COUNTS = 0.01

    def __init__(self, **options):
        super().__init__(**options)
        self.lines, self._heard = [], threading.Condition()

    def note(self, message):
        with self._heard:
            self.lines.append(message)
            self._heard.notify_all()

    def wait_for(self, line):
        with self._heard:
            assert self._heard.wait_for(lambda: line in self.lines, timeout=30), self.lines


def test_the_output_is_shown_as_it_comes_and_each_line_once(tmp_path):
    log, progress = write(tmp_path, {"log": "of the last build\n"}) / "log", Listener(verbose=True)
    with progress.task("demo", Output("demo", log)):
        log.write_text("one\nhttps://me:hunter2secret@host/\nhalf")
        progress.wait_for("demo | one")
        log.write_text("one\nhttps://****@host/\nhalf a line\n")
    shown = [line.removeprefix("demo | ") for line in progress.lines[1:-1]]
    assert (len(shown), shown[0], shown[2]) == (3, "one", "half a line")
    assert "hunter2" not in shown[1]


def test_a_long_task_says_how_far_it_is_when_that_changes(tmp_path):
    counts, progress = iter(["", "1 of 2", "1 of 2"]), Listener()
    with progress.task("demo", Output("demo", tmp_path, lambda: next(counts, "2 of 2"))):
        progress.wait_for("demo - 2 of 2")
    assert progress.lines[1:-1] == ["demo - 1 of 2", "demo - 2 of 2"]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("[1/9] Building a.o\n[2/9] Building b.o\n", "step 2 of 9"),
        ("[ 40%] Building a.o\n", "40%"),
        ("[2/2] Cythonizing b.pyx\n", "cythonized 2 of about 2, compiled 1 of about 3"),
    ],
)
def test_the_count_is_the_build_tools_or_else_that_of_the_steps(tmp_path, log, expected):
    entries = [["step", "compile"], ["new copy"], *[["step", "cython"]] * 2, ["step", "compile"]]
    write(tmp_path, {"log": log, "journal": "\n".join(map(json.dumps, entries))})
    paths = [tmp_path / name for name in ("a.pyx", "b.pyx", "c.cu", "d.h", "tests/e.pyx")]
    snapshot = SimpleNamespace(paths=paths, package=SimpleNamespace(path=tmp_path))
    request = SimpleNamespace(label="demo", snapshot=snapshot)
    assert output_of(request, tmp_path / "log", tmp_path / "journal").how_far() == expected


@pytest.mark.tier("slow")
def test_verbose_shows_the_backend_and_quiet_only_errors(sample, tmp_path):
    project, wheelweld = sample("c-module"), Wheelweld(tmp_path)
    assert (
        "demo cu13 | running build_ext"
        in wheelweld.run("build", "-v", "--cuda", "13", project).stderr
    )
    done = wheelweld.run("build", "-q", "--cuda", "13", project)
    assert done.stdout + done.stderr == ""
    write(project, {"demo.c": "#error broken"})
    done = wheelweld.run("build", "-q", "--cuda", "13", project, status=1)
    assert done.stderr.startswith("error: demo cu13 failed to build")
