"""Microsoft's C++ runtime, which a repair bundles. An old one crashes code of a newer compiler."""

import os
import re
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from wheelweld.errors import WheelweldError
from wheelweld.pe_tables import PeError, PeTables

# With or without the hash that delvewheel puts in the name.
_RUNTIME = re.compile(r"(msvcp|vcruntime|concrt|vcomp)140\w*(-\w+)?\.dll", re.IGNORECASE)
_MACHINES = {"win_amd64": 0x8664, "win_arm64": 0xAA64, "win32": 0x14C}


class _Binary(NamedTuple):
    machine: int
    toolset: tuple[int, int]  # the linker's version
    needed: list[str]


def gather_newest(folders: Iterable[str], platform: str, target: Path) -> None:
    """Copy the newest of each runtime DLL in `folders` and on PATH into `target`.

    delvewheel takes the first that it finds, which on GitHub's runners is Java's old one.
    """
    target.mkdir()
    newest: dict[str, tuple[int, ...]] = {}
    for folder in filter(None, (*folders, *os.environ.get("PATH", "").split(os.pathsep))):
        for file in Path(folder).glob("*140*.[dD][lL][lL]"):
            name = file.name.lower()
            dll = _read(file.read_bytes()) if _RUNTIME.fullmatch(name) else None
            if (
                dll
                and dll.machine == _MACHINES.get(platform)
                and dll.toolset > newest.get(name, ())
            ):
                newest[name] = dll.toolset
                shutil.copyfile(file, target / name)


def require_new_enough(wheel: Path) -> None:
    """delvewheel only warns of this, in a log that nobody reads."""
    with zipfile.ZipFile(wheel) as archive:
        paths = {PurePosixPath(member).name.lower(): member for member in archive.namelist()}
        runtimes = {n: _read(archive.read(paths[n])) for n in paths if _RUNTIME.fullmatch(n)}
        if not runtimes:
            return
        for member in (path for path in paths.values() if path.lower().endswith((".pyd", ".dll"))):
            if (binary := _read(archive.read(member))) is None:
                continue
            for name in binary.needed:
                if (runtime := runtimes.get(name)) and _series(runtime) < _series(binary):
                    raise WheelweldError(
                        f"the repair of {wheel.name} bundled {name} of MSVC {_named(runtime)}, "
                        f"too old for {member}, which MSVC {_named(binary)} built",
                        fix="install the newest Visual C++ Redistributable, or put the compiler's "
                        "own Redist folder first on PATH",
                    )


def _read(content: bytes) -> _Binary | None:
    try:
        tables = PeTables(content)
        needed = [dll.name.lower() for dll in tables.imports()]
    except PeError:
        return None
    optional = tables.headers.OPTIONAL_HEADER
    toolset = optional.MajorLinkerVersion, optional.MinorLinkerVersion
    return _Binary(tables.headers.FILE_HEADER.Machine, toolset, needed)


def _series(binary: _Binary) -> tuple[int, int]:
    """A runtime serves the compilers of its own ten: 14.40 those up to 14.49."""
    major, minor = binary.toolset
    return major, minor // 10


def _named(binary: _Binary) -> str:
    return ".".join(map(str, binary.toolset))
