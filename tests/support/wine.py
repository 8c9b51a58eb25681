"""A Windows Python under Wine, and MinGW to compile for it. Without them, a test skips."""

import hashlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.cache import conda_env, kept

PYTHON_VERSION = "3.11"
TAG = "cp311-cp311-win_amd64"
EXTENSION_SUFFIX = ".cp311-win_amd64.pyd"
# Wine's installers, menus and debugger.
_DISABLED = ("mscoree", "mshtml", "winemenubuilder.exe", "winedbg.exe")
# Taken from Python's own folder first: with Wine's copies, torch's C++ errors corrupt the heap.
_RUNTIME = ("ucrtbase", "vcruntime140", "vcruntime140_1", "msvcp140")


@dataclass(frozen=True)
class WindowsPython:
    """A virtual environment of the Windows Python."""

    folder: Path

    @property
    def site_packages(self):
        return self.folder / "Lib/site-packages"

    def install(self, *arguments):
        """Install for win_amd64, from Linux. `arguments` are those of `uv pip install`."""
        uv = [find_uv_bin(), "-q", "--no-config", "pip", "install", "--link-mode=copy"]
        uv += ["--python-platform=windows", f"--python-version={PYTHON_VERSION}"]
        subprocess.run([*uv, "--target", self.site_packages, *arguments], check=True)
        return self

    def run(self, *arguments, cwd=None, env=None, check=True, timeout=600):
        """Run `python ARGUMENTS`, each `Path` spelt for Windows. Returns the finished process."""
        words = [windows_path(word) if isinstance(word, Path) else word for word in arguments]
        done = _wine(self.folder / "Scripts/python.exe", words, cwd, env, timeout)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done


def new_environment(folder):
    """An empty environment in `folder`, for one test to change."""
    done = _wine(_base() / "python.exe", ["-m", "venv", "--without-pip", windows_path(folder)])
    assert done.returncode == 0, done.stdout + done.stderr
    return WindowsPython(folder)


def environment(*requirements):
    """An environment with `requirements`, kept between runs. Tests share it: change nothing."""
    _require("wine")
    digest = hashlib.sha256(repr((_base(), requirements)).encode()).hexdigest()[:12]
    return WindowsPython(
        kept(f"wine-{digest}", lambda f: new_environment(f).install(*requirements))
    )


def windows_path(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def compile_dll(output, *arguments, cxx=False):
    """Compile and link sources, flags and other DLLs into a DLL that needs none of MinGW's."""
    compiler = _require(f"x86_64-w64-mingw32-{'g++' if cxx else 'gcc'}-posix")
    output.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-static", "-O0", "-g0", "-s"]
    subprocess.run([compiler, *flags, "-o", output, *arguments], check=True)
    return output


def compile_program(output, source):
    subprocess.run([_require("x86_64-w64-mingw32-gcc-posix"), "-o", output, source], check=True)


def compile_extension(output, *arguments, cxx=False):
    """As `compile_dll`, with the Windows Python's headers and its DLL."""
    python = ["-DMS_WIN64", f"-I{_base() / 'include'}", _base() / "python311.dll"]
    return compile_dll(output, *arguments, *python, cxx=cxx)


def objdump(dll):
    """The DLL's headers and tables, as binutils prints them."""
    return subprocess.check_output([_require("x86_64-w64-mingw32-objdump"), "-p", dll], text=True)


@cache
def _base():
    prefix = conda_env("windows", f"python={PYTHON_VERSION}", platform="win-64")
    # torch looks up symbols for each C++ error, and Wine 8 faults as it reads these.
    for symbols in prefix.rglob("*.pdb"):
        symbols.unlink(missing_ok=True)
    return prefix


def _wine(program, words, cwd=None, env=None, timeout=600):
    # Python crashes under Wine when its output is a file, so both streams are pipes.
    return subprocess.run(
        ["wine", program, *words],
        cwd=cwd,
        env=_started() | dict(env or {}),
        input="",
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )


@cache
def _started():
    """The variables that select a Wine prefix, which is made and booted first."""
    _require("wine")

    def variables(prefix):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "TMP"))}
        return inherited | {
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            # Bytecode halves the start of a process, and stays apart from that of Linux.
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": windows_path(prefix / "bytecode"),
            "WINEDLLOVERRIDES": f"{','.join(_DISABLED)}=;{','.join(_RUNTIME)}=n,b",
        }

    def quietly(prefix, *command, check=True):
        # Wine's services inherit these streams, and would hold a pipe open long afterwards.
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(command, env=variables(prefix), check=check, **streams)

    def make(prefix):
        quietly(prefix, "wineboot", "-i")
        quietly(prefix, "winecfg", "-v", "win10")
        quietly(prefix, "wineserver", "--wait")  # which saves the registry

    prefix = kept("wine-prefix", make)
    # The server stays for a minute after the last program. This fails if one already runs.
    quietly(prefix, "wineserver", "-p60", check=False)
    quietly(prefix, "wine", "cmd", "/c", "exit")
    return variables(prefix)


def _require(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}: run .ci/install-wine")
    return program
