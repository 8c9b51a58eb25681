"""`wheelweld shell`, and `wheelweld test` with the ID of a test."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.projects import Wheelweld, c_module, write
from wheelweld.environments.outer_environment import (
    recording_outer_environment,
    restore_outer_environment,
)

slow = pytest.mark.tier("slow")
VALUE = ("python", "-c", "import demo; print(demo.value)")


@slow
def test_a_shell_has_the_last_edit_and_the_toolkit_of_its_major(sample, tmp_path):
    project, wheelweld = sample("c-module"), Wheelweld(tmp_path)

    def shell(*arguments, **options):
        return wheelweld.run("shell", *arguments, cwd=project, **options)

    assert shell("12", "--", *VALUE).stdout == "12090\n"
    compile_it = 'echo "#include <cuda.h>" | cc -dM -E - | grep -w CUDA_VERSION; exit 7'
    done = shell("12", "demo", "-j1", "--", "sh", "-c", compile_it, status=7)
    assert (done.stdout, done.stderr) == ("#define CUDA_VERSION 12090\n", "demo cu12: up to date\n")

    # From inside, as after an edit: the shell's own variables are no reason to build.
    inside = ("12", "--", sys.executable, "-m", "wheelweld", "shell", "12", "--", *VALUE)
    assert shell(*inside).stderr == "demo cu12: up to date\n" * 2
    write(project, {"demo.c": c_module("CUDA_VERSION + 1")})
    assert shell("12", "--", *VALUE).stdout == "12091\n"
    assert "there is no program 'absent'" in shell("12", "--", "absent", status=2).stderr


@slow
def test_the_installed_package_wins_over_the_source_and_the_users_start_up_file(sample, tmp_path):
    project, wheelweld = sample("pure"), Wheelweld(tmp_path)
    home = write(
        tmp_path / "it's home", {".bashrc": "export CUDA_HOME=/mine MINE=my PATH=/bin PS1="}
    )
    env = {"SHELL": shutil.which("bash")}
    assert wheelweld.run("shell", "13", cwd=project, env=env, stdin=subprocess.DEVNULL).stdout == ""
    (entrance,) = wheelweld.cache.glob("v2/testbeds/shell-*/enter")
    typed = ['python -c "import pure; print(pure.__file__)"', "echo $MINE", "ls $CUDA_HOME/include"]
    said = subprocess.run(
        ["script", "-qec", str(entrance), os.devnull],
        input="\n".join([*typed, "exit", ""]),
        cwd=project,
        env=wheelweld.variables | env | {"HOME": str(home), "TERM": "dumb"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    for expected in ("\n(cu13) ", "/site-packages/pure.py\n", "my\n", "cuda.h"):
        assert expected in said


@slow
def test_one_test_by_its_id(sample, tmp_path):
    tests = {"tests/test_it.py": "def test_a(): pass\ndef test_b(): assert 0", "tests/none.py": ""}
    project, wheelweld = write(sample("pure"), tests), Wheelweld(tmp_path)

    def verdict(*arguments, status):
        done = wheelweld.run("test", "--cuda=13", "--json", *arguments, cwd=project, status=status)
        return json.loads(done.stdout)["results"][0]["tests"], "cu13: install" in done.stderr

    assert verdict("tests/test_it.py::test_a", status=0) == ("passed", True)
    assert verdict("--pytest=-q tests/test_it.py::test_b", status=1) == ("failed", False)
    assert verdict("tests/none.py", status=1) == ("failed", False)
    assert not list(project.rglob("__pycache__"))


def test_leaving_a_shell_keeps_what_the_user_has_set_since(monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": "/a", "PYTHONPATH": "p&q=1", "CUDA_HOME": "/c"})
    ours = {"PATH": f"/env{os.pathsep}/a", "PYTHONPATH": None, "CUDA_HOME": "/12", "CPATH": "/12"}
    inside = {
        name: value
        for name, value in recording_outer_environment(ours).items()
        if value is not None
    }
    monkeypatch.setattr(os, "environ", inside | {"PATH": f"/b{os.pathsep}{ours['PATH']}"})
    restore_outer_environment()
    assert os.environ == {"PATH": f"/b{os.pathsep}/a", "PYTHONPATH": "p&q=1", "CUDA_HOME": "/c"}
