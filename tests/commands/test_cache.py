"""The cache's size limit and its healing, through whole commands."""

import os
import subprocess
import time

import pytest

from support.projects import Wheelweld, c_module, write
from support.watching import watching

pytestmark = pytest.mark.tier("slow")
NO_ROOM = {"WHEELWELD_CACHE_SIZE": "0"}


@pytest.fixture
def wheelweld(tmp_path):
    """With toolkits and a uv cache of its own, since these tests remove and damage files."""
    wheelweld = Wheelweld(tmp_path / "home")
    (wheelweld.cache / "v2/toolkits").unlink()
    wheelweld.variables["UV_CACHE_DIR"] = str(tmp_path / "uv")
    return wheelweld


def kinds_left(wheelweld):
    return {entry.parent.name for entry in wheelweld.cache.glob("v2/*/*/")}


def test_an_open_shell_keeps_its_environment_and_toolkit(wheelweld, sample):
    project = sample("c-module")
    script = 'echo open; read line; ls "$CUDA_HOME/include/cuda.h" && python -c "import demo"'
    options = {"cwd": project, "env": NO_ROOM, "stdin": subprocess.PIPE}
    with wheelweld.start("shell", "13", "--", "sh", "-c", script, **options) as shell:
        assert shell.stdout.readline() == "open\n"
        wheelweld.build(project, env=NO_ROOM)
        assert "open shells use" in wheelweld.run("clean").stdout
        assert kinds_left(wheelweld) == {"testbeds", "toolkits"}
        shell.communicate("\n")
    assert shell.returncode == 0
    assert wheelweld.build(project, env=NO_ROOM).evaluate("demo.value") == 13050
    assert not kinds_left(wheelweld)


def test_a_watch_drops_other_entries_and_keeps_its_own(wheelweld, sample):
    project, other = sample("c-module"), wheelweld.cache / "v2/builds/other"
    with watching(wheelweld, "build", "--cuda=13", "--json", cwd=project, env=NO_ROOM) as rounds:
        rounds.built()
        write(other.parent, {"other.lock": "", "other/data": "data"})
        write(project, {"demo.c": c_module("7")})
        assert "demo.c" in rounds.built().reason
        deadline = time.monotonic() + 60
        while other.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not other.exists()
        assert kinds_left(wheelweld) >= {"builds", "toolkits"}


def test_a_damaged_toolkit_and_test_environment_heal(wheelweld, sample):
    project = write(sample("c-module"), {"tests/test_it.py": "def test_it(): import demo"})
    wheelweld.run("test", "--cuda=13", cwd=project)
    header = next(wheelweld.cache.glob("v2/toolkits/*/include/cuda.h"))
    status = header.stat()
    header.write_bytes(header.read_bytes().replace(b"CUDA_VERSION 13050", b"CUDA_VERSION 13051"))
    os.utime(header, ns=(status.st_atime_ns, status.st_mtime_ns))
    for file in wheelweld.cache.glob("v2/testbeds/*/env/lib/*/site-packages/**/*"):
        if file.is_file():
            os.truncate(file, file.stat().st_size // 2)
    write(project, {"demo.c": c_module("CUDA_VERSION + 100")})
    wheelweld.run("test", "--cuda=13", cwd=project)
    assert wheelweld.build(project).evaluate("demo.value") == 13150


def test_an_edit_leaves_nothing_in_uvs_cache(wheelweld, sample, tmp_path):
    project = write(sample("c-module"), {"tests/test_it.py": "def test_it(): import demo"})
    listings = []
    for value in "12":
        write(project, {"demo.c": c_module(value)})
        wheelweld.run("test", "--cuda=13", "--refresh", cwd=project)
        wheelweld.run("shell", "13", "--", "true", cwd=project)
        listings.append(set((tmp_path / "uv").rglob("*")))
    assert listings[0] == listings[1]
    assert not [path for path in listings[1] if path.name.startswith("demo")]
