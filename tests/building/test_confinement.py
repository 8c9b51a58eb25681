"""What a compiler or linker takes from outside the folders that a release is confined to."""

import os
import shutil
import subprocess
import sys

import pytest

from support.projects import static_library, write
from support.steps import Steps
from support.tiny_c import compile_library
from wheelweld.buildhooks.compiler import shims
from wheelweld.building.journal import Journal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a sysroot")

CC = os.path.realpath(shutil.which("gcc") or "gcc")


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Stands for the machine's own folders, as /usr stands for the toolchain."""
    folder = tmp_path_factory.mktemp("machine")
    static_library(folder, 1)
    shared = compile_library("int n(void) { return 1; }", "-Wl,-soname,libn.so.1")
    return write(folder, {"n.h": "int n(void);", "libn.so.1": shared})


@pytest.fixture
def steps(tmp_path, machine):
    steps = Steps(tmp_path / "build")
    steps.settings = steps.settings._replace(confined_to=["/usr", str(steps.home)])
    steps.variables |= {"MACHINE": str(machine), "TMPDIR": str(steps.home)}
    write(steps.source, {"plain.c": "int plain;", "user.c": '#include "n.h"'})
    return steps


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("cc -shared plain.c; cat $MACHINE/n.h; LC_ALL=C.UTF-8 cc -c plain.c", None),
        ("LD_PRELOAD=$MACHINE/libn.so.1 cc -shared plain.c", None),
        ("cc -c -I$MACHINE user.c", "n.h"),
        ("ln -sf $MACHINE/n.h . && cc -c user.c", "n.h"),
        (f"CPATH=$MACHINE {CC} -c user.c", "n.h"),
        ("cc -shared plain.c -L$MACHINE -ln", "libn.a"),
        ("ld -shared $MACHINE/libn.so.1", "libn.so.1"),
    ],
    ids=["other reads", "the loader's", "header", "link", "no step", "archive", "linker alone"],
)
def test_only_the_inputs_of_compilers_count_and_no_cache_hit_hides_one(steps, machine, line, found):
    for _ in range(2):
        used = steps.shell(line).tools_used()
        assert used.of_this_machine == ([str(machine / found)] if found else [])


def test_a_compiler_of_the_machine_counts(steps):
    steps.settings = steps.settings._replace(confined_to=[str(steps.home)])
    found = steps.shell("cc -c plain.c").tools_used().of_this_machine
    assert os.path.basename(found[0]) == "cc1"


def test_with_no_observer_the_compiler_and_linker_are_asked(steps, machine):
    command = [*shims.launch_command(), "cc", "-shared", f"-I{machine}", "user.c"]
    variables = steps.variables | steps.settings.as_variables()
    subprocess.run([*command, machine / "libn.so.1"], cwd=steps.source, env=variables, check=True)
    found = Journal.read(steps.home / "journal").tools_used().of_this_machine
    assert found == [str(machine / "libn.so.1"), str(machine / "n.h")]
