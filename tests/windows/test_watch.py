"""`build --watch`, run by a Windows Python."""

import pytest

from support import wine
from support.projects import write

pytestmark = pytest.mark.tier("wine")

PYPROJECT = """
    [build-system]
    requires = ["flit-core>=3.12"]
    build-backend = "flit_core.buildapi"

    [project]
    name = "demo"
    version = "1.0"
    description = "Pure Python"
    """
# watchfiles needs the stand-in DLL as uv does, and Python seeks none on PATH for a module.
TWO_ROUNDS = """
import pathlib, subprocess, sys

code = "import ctypes; ctypes.WinDLL('bcryptprimitives', winmode=0); import wheelweld.__main__"
command = [sys.executable, "-c", code, "build", "--watch"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
    print(process.stdout.readline(), end="")
    pathlib.Path("demo.py").write_text("a = 2")
    print(process.stdout.readline(), end="")
    process.kill()
"""


def test_each_save_is_built_though_nothing_can_fork(tool_python, tmp_path):
    package = write(tmp_path / "package", {"pyproject.toml": PYPROJECT, "demo.py": "a = 1"})
    cache = {"WHEELWELD_CACHE_DIR": wine.windows_path(tmp_path / "cache")}

    done = tool_python("-c", TWO_ROUNDS, cwd=package, env=cache, timeout=300)

    assert done.stdout.startswith("round 1: built "), done.stderr
    assert "\nround 2, demo.py: built " in done.stdout, done.stderr
