"""`build --watch` and `test --watch`."""

import os
import queue
import signal
import time
from pathlib import Path

import pytest

from support.projects import Wheelweld, c_module, edit, write
from support.watching import watching

# The header is behind a macro, since a source that names it gets another toolkit.
OPEN_TO_DAMAGE = """
#define HEADER <{header}>
#include HEADER
#if __has_include(<planted.h>)
#define VALUE 666
#else
#define VALUE {value}
#endif
"""


def processes_in(session):
    found = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, its_session, *_ = file.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        found += [file.parent.name] * (int(its_session) == session and state != "Z")
    return found


def test_each_save_is_a_round_of_one_line(wheelweld, c_project):
    with watching(wheelweld, "build", "--cuda", "13", cwd=c_project) as rounds:
        assert rounds.line().startswith("round 1: ")

        write(c_project, {"demo.c": c_module("UNDECLARED")})
        assert rounds.line().startswith("round 2, demo.c: failed (")

        for number in range(5):
            write(c_project, {"demo.c": c_module(str(number)), "notes/new.txt": "text"})
            time.sleep(0.01)
        assert rounds.line().startswith("round 3, demo.c and 1 more: built dist/demo-1.0-")

        write(c_project, {".demo.c.swp": "of an editor", "build/leftover.o": ""})
        with pytest.raises(queue.Empty):
            rounds.line(timeout=1)
        assert "UNDECLARED" in "".join(rounds.errors)

        write(c_project, {"notes/new.txt": "other text"})
        assert rounds.line().startswith("round 4, notes/new.txt: ")

        assert len(processes_in(rounds.process.pid)) == 2
        os.kill(rounds.process.pid, signal.SIGKILL)
        deadline = time.monotonic() + 30
        while processes_in(rounds.process.pid):
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_damage_to_the_cache_between_rounds_gets_into_no_wheel(c_project, tmp_path):
    def save(value, header="cuda.h"):
        source = OPEN_TO_DAMAGE.format(header=header, value=value)
        write(c_project, {"demo.c": c_module("VALUE", source)})

    # The compiler reaches the environment by a path that does not start with it.
    relative = 'include_dirs=[os.path.relpath(f"{sys.prefix}/lib")]'
    edit(c_project / "setup.py", '.c"]', f'.c"], {relative}')
    edit(c_project / "setup.py", "from setuptools", "import os, sys\nfrom setuptools")
    wheelweld = Wheelweld(tmp_path / "home")
    (wheelweld.cache / "v2/toolkits").unlink()  # which other tests use
    save(1)
    with watching(wheelweld, "build", "--cuda", "13", "--json", cwd=c_project) as rounds:
        rounds.built()
        save(2)
        rounds.built()

        (environment,) = wheelweld.cache.glob("v2/builds/*/env")
        write(environment, {"lib/planted.h": ""})
        save(3)
        assert rounds.built().evaluate("demo.value") == 3
        assert not (environment / "lib/planted.h").exists()

        (unread,) = wheelweld.cache.glob("v2/toolkits/*/include/library_types.h")
        unread.write_text("#define CUDA_R_16F 666")
        save("CUDA_R_16F", "library_types.h")
        assert "this toolkit was damaged" in rounds.line()
        save("10 + CUDA_R_16F", "library_types.h")
        assert rounds.built().evaluate("demo.value") == 12


@pytest.mark.tier("slow")
def test_test_setup_gets_no_damaged_toolkit(c_project, tmp_path):
    setup = "test-setup = 'cp $CUDA_PATH/include/library_types.h tests/test_it.py.h'"
    edit(c_project / "pyproject.toml", "[project]", f"[tool.wheelweld]\n{setup}\n[project]")
    test = "def test_it(): assert 'CUDA_R_16F' in open(__file__ + '.h').read()"
    write(c_project, {"tests/test_it.py": test})
    wheelweld = Wheelweld(tmp_path / "home")
    (wheelweld.cache / "v2/toolkits").unlink()  # which other tests use
    with watching(wheelweld, "test", "--cuda", "13", cwd=c_project) as rounds:
        assert "cu13 passed" in rounds.line()
        (unread,) = wheelweld.cache.glob("v2/toolkits/*/include/library_types.h")
        unread.write_text("damaged")
        write(c_project, {"demo.c": c_module("2")})
        assert "cu13 passed" in rounds.line()


@pytest.mark.tier("slow")
def test_tests_run_again_and_broken_settings_are_survived(wheelweld, sample):
    project = sample("edit-loop")
    with watching(wheelweld, "test", "--cuda", "13", "--dev", cwd=project) as rounds:
        assert rounds.line().startswith("round 1: demo cu13 passed (")
        edit(project / "demo/second.pyx", "1000", "2000")
        assert rounds.line().startswith("round 2, demo/second.pyx: demo cu13 failed (")
        edit(project / "pyproject.toml", "[project]", "[project")
        assert rounds.line().startswith("round 3, pyproject.toml: failed (")
        edit(project / "pyproject.toml", "[project", "[project]")
        edit(project / "tests/test_demo.py", "1000", "2000")
        assert rounds.line().startswith("round 4, pyproject.toml and 1 more: demo cu13 passed (")
    assert rounds.process.returncode == 130


def test_with_nothing_to_watch_it_ends(wheelweld):
    said = wheelweld.run("build", "--watch", "no-such-package", status=2).stderr
    assert "no-such-package" in said
