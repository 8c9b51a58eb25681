"""The command line as a whole, the nox sessions and what progress looks like."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from support.projects import Wheelweld, write
from wheelweld.cli import main

WHERE = "import pure; print(pure.__file__)"


def test_a_traceback_is_shown_only_on_request(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["build"]) == 1
    assert capsys.readouterr().err.startswith("error: there is no package in")
    assert main(["build", "./nothing"]) == 2
    for arguments in (["--debug", "build"], ["build", "--debug"]):
        with pytest.raises(Exception, match="there is no package in"):
            main(arguments)


def test_clean_frees_our_entries_and_says_how_much(tmp_path, monkeypatch, capsys):
    files = {
        "v1/builds/a/x": "x" * 2_500_000,
        "v0/toolkits/b/y": "y" * 1_200_000,
        "v1/theirs/c/z": "",
    }
    files |= {"v1/builds/a.lock": "", "v0/toolkits/b.lock": ""}
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(write(tmp_path, files)))
    assert main(["clean", "--keep-downloads"]) == main(["clean"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        f"freed 2.5 MB in {tmp_path}: builds 2.5 MB",
        f"freed 1.2 MB in {tmp_path}: toolkits 1.2 MB",
    ]
    assert list(tmp_path.glob("*/*/*/")) == [tmp_path / "v1/theirs/c"]


def test_a_backend_that_requires_nothing_and_a_misspelt_test_path(sample, tmp_path):
    project = sample("bare-backend")
    done = Wheelweld(tmp_path).run("test", project, "--cuda", "13", status=1)
    assert "pyproject.toml:2: there is no 'tset' to test" in done.stderr


def test_progress_is_live_on_a_terminal_and_plain_in_ci(sample, tmp_path):
    wheelweld = Wheelweld(tmp_path)
    project = sample("pure")

    def on_a_terminal(ci):
        screen, terminal = pty.openpty()
        command = [sys.executable, "-m", "wheelweld", "build", project]
        env = wheelweld.variables | {"TERM": "xterm", "CI": ci}
        with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=terminal) as process:
            os.close(terminal)
            shown = b""
            with open(screen, "rb", buffering=0) as stream, suppress(OSError):  # at the end
                while chunk := stream.read(4096):
                    shown += chunk
        assert process.returncode == 0
        return shown.decode()

    live = on_a_terminal("")
    assert "\x1b[" in live
    assert "pure: first build - done in" in live
    plain = on_a_terminal("true")
    assert "\x1b[" not in plain
    assert plain.startswith("pure: $CI changed ...\r\npure: $CI changed - done in")


@pytest.mark.tier("slow")
def test_register_gives_any_repository_the_sessions(sample, tmp_path):
    project = sample("pure", "overlays/pure-nox")
    env = Wheelweld(tmp_path).variables

    def nox(*arguments):
        command = [sys.executable, "-m", "nox", *arguments]
        return subprocess.check_output(command, cwd=project, env=env, text=True)

    sessions = re.findall(r"^([*-] \S+) ->", nox("--list"), re.M)
    others = ["test(cu13)", "test(cu14)", "shell", "release", "nightly"]
    assert sessions == ["* build", *(f"- {name}" for name in others)]
    assert "site-packages" in nox("-s", "shell", "--", "13", "--", "python", "-c", WHERE)
    assert nox("-s", "test(cu13)").split()[-2:] == ["1", "passed"]
    assert "dist/pure-1-" in nox("--", "--cuda", "13")
