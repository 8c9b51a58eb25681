"""Finding out whether the files of a folder in the cache are still those that were put there.

Each file has a checksum. It is computed again only if the file's size or one of its dates differs.
"""

import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld.files import sha256

# A file that was written this recently can be written again and get the same dates.
_CLOCK_TICK_NS = 20_000_000
_BYTECODE = "__pycache__"


class FileState(NamedTuple):
    checksum: str
    # Size, mtime and ctime. No program can set ctime back, but each new hard link moves it on.
    signature: list[int]


Checksums = dict[str, FileState]  # by path within the folder


def decode_checksums(saved: Mapping[str, Any]) -> Checksums:
    return {name: FileState(*state) for name, state in saved.items()}


def scan(folder: Path, known: Checksums) -> Checksums:
    """The state of everything in `folder`. Damaged bytecode is removed, for Python to write anew.

    `known` is an earlier scan. A file that has not been touched since then is not read.
    """
    return _states(folder, _walk(os.fspath(folder), ""), known)


def rescan(folder: Path, known: Checksums) -> Checksums:
    """As `scan`, but only for the files of `known`."""
    return _states(folder, _look_up(os.fspath(folder), known), known)


def differences(before: Checksums, after: Checksums) -> list[str]:
    """The paths that were added, removed or changed. Bytecode comes and goes with use."""
    if before == after:
        return []
    changed = before.keys() ^ after.keys()
    changed |= {n for n in before.keys() & after.keys() if before[n].checksum != after[n].checksum}
    return sorted(name for name in changed if not _is_bytecode(name))


def _states(
    folder: Path, files: Iterable[tuple[str, os.stat_result]], known: Checksums
) -> Checksums:
    found = {}
    settled = time.time_ns() - _CLOCK_TICK_NS
    for name, status in files:
        signature = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        before = known.get(name)
        if before and before.signature == signature:
            found[name] = before
            continue
        checksum = _checksum(folder / name, status)
        if _is_bytecode(name) and _is_damaged_bytecode(folder / name, status, checksum, before):
            with suppress(OSError):
                (folder / name).unlink()
            continue
        found[name] = FileState(checksum, signature if status.st_ctime_ns < settled else [])
    return found


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    """What cannot be listed is left out, and so counts as removed."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, f"{prefix}{entry.name}/")
            else:
                with suppress(FileNotFoundError):
                    yield prefix + entry.name, entry.stat(follow_symlinks=False)


def _look_up(folder: str, names: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    for name in names:
        try:
            yield name, os.lstat(f"{folder}/{name}")
        except OSError:
            continue


def _checksum(path: Path, status: os.stat_result) -> str:
    try:
        if stat.S_ISLNK(status.st_mode):
            return f"link to {os.readlink(path)}"
        if not stat.S_ISREG(status.st_mode):
            return "special file"
        return sha256(path)[:32] + (" executable" if status.st_mode & stat.S_IXUSR else "")
    except OSError:
        return "unreadable"


def _is_bytecode(name: str) -> bool:
    return f"/{_BYTECODE}/" in f"/{name}"


def _is_damaged_bytecode(
    path: Path, status: os.stat_result, checksum: str, before: FileState | None
) -> bool:
    """Python checks only the header of a .pyc file, and fails on damage further in."""
    if before:
        return checksum != before.checksum
    # It is new since the last scan. Python renames it into place, which dates the folder as well.
    try:
        return max(status.st_mtime_ns, status.st_ctime_ns) > path.parent.stat().st_mtime_ns
    except OSError:
        return True
