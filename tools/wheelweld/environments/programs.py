"""The programs that come with wheelweld's `repair` and `release` extras."""

import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec

from wheelweld.errors import WheelweldError


def module_command(name: str, *, extra: str) -> list[str]:
    """The command that runs the Python program `name`, whatever the current folder holds."""
    require_module(name, extra=extra)
    return [sys.executable, "-P", "-m", name]


def require_module(name: str, *, extra: str) -> None:
    if find_spec(name) is None:
        raise _missing(name, extra)


def search_path() -> str:
    """PATH with wheelweld's own environment first: a distribution's patchelf is often too old."""
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])


def patchelf() -> str:
    if found := shutil.which("patchelf", path=search_path()):
        return found
    raise _missing("patchelf", "repair")


def _missing(name: str, extra: str) -> WheelweldError:
    return WheelweldError(f"{name} is not installed", fix=f'pip install "wheelweld[{extra}]"')
