"""Finding out whether the files of a folder in the cache are still those that were put there.

Each file has a checksum. It is computed again only if the file's size or one of its dates differs.
"""

import hashlib
import json
import marshal
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wheelweld.files import MANY_FILES, sha256

# A file that was written this recently can be written again and get the same dates.
_CLOCK_TICK_NS = 20_000_000
_BYTECODE = "__pycache__"


class Checksums(NamedTuple):
    fingerprint: str = ""  # of the names and signatures of all files; empty if one is too recent
    files: str = "{}"  # the state of each, as JSON that is parsed only if the fingerprint differs


class _FileState(NamedTuple):
    checksum: str
    # Size, mtime and ctime. No program can set ctime back, but each new hard link moves it on.
    signature: list[int]


class _Listing(NamedTuple):
    files: list[tuple[str, int, int, int, int]]  # the path in the folder, the mode, the signature
    settled: int  # the date before which a signature can be trusted

    @property
    def fingerprint(self) -> str:
        if any(ctime >= self.settled for _, _, _, _, ctime in self.files):
            return ""
        # From version 3 on, equal values may be written in different ways.
        return hashlib.sha256(marshal.dumps(self.files, 2)).hexdigest()


def scan(folder: Path, known: Checksums) -> Checksums:
    """Of everything in `folder`. Damaged bytecode is removed, for Python to write anew.

    `known` is an earlier scan. A file that has not been touched since then is not read.
    """
    listing = _list(folder)
    return Checksums(listing.fingerprint, json.dumps(_states(folder, listing, _decode(known))))


def confirm(
    folder: Path,
    known: Checksums,
    *,
    may_be_added_to: bool = False,
    may_change: Callable[[str], bool] = lambda name: False,
) -> Checksums | None:
    """`known` with the present signatures. None if a file was changed, removed or added."""
    listing = _list(folder)
    if (fingerprint := listing.fingerprint) and fingerprint == known.fingerprint:
        return known
    before = _decode(known)
    if may_be_added_to:
        listing = listing._replace(files=[file for file in listing.files if file[0] in before])
    after = _states(folder, listing, before)
    changed = before.keys() ^ after.keys()
    changed |= {n for n in before.keys() & after.keys() if before[n].checksum != after[n].checksum}
    # Bytecode comes and goes with use.
    if not all(_is_bytecode(name) or may_change(name) for name in changed):
        return None
    return Checksums(fingerprint, json.dumps(after))


def _decode(known: Checksums) -> dict[str, _FileState]:
    return {name: _FileState(*state) for name, state in json.loads(known.files).items()}


def _list(folder: Path) -> _Listing:
    """What cannot be listed is left out, and so counts as removed."""
    listing = _Listing([], time.time_ns() - _CLOCK_TICK_NS)
    pending = [(os.fspath(folder), "")]
    with MANY_FILES:
        while pending:
            path, prefix = pending.pop()
            with suppress(OSError), os.scandir(path) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        pending.append((entry.path, f"{prefix}{entry.name}/"))
                        continue
                    try:
                        found = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    signature = found.st_size, found.st_mtime_ns, found.st_ctime_ns
                    listing.files.append((prefix + entry.name, found.st_mode, *signature))
    return listing


def _states(folder: Path, listing: _Listing, known: dict[str, _FileState]) -> dict[str, _FileState]:
    found = {}
    for name, mode, *signature in listing.files:
        before = known.get(name)
        if before and before.signature == signature:
            found[name] = before
            continue
        checksum, (_, mtime, ctime) = _checksum(folder / name, mode), signature
        written = max(mtime, ctime)
        if _is_bytecode(name) and _is_damaged_bytecode(folder / name, written, checksum, before):
            with suppress(OSError):
                (folder / name).unlink()
            continue
        found[name] = _FileState(checksum, signature if ctime < listing.settled else [])
    return found


def _checksum(path: Path, mode: int) -> str:
    try:
        if stat.S_ISLNK(mode):
            return f"link to {os.readlink(path)}"
        if not stat.S_ISREG(mode):
            return "special file"
        return sha256(path)[:32] + (" executable" if mode & stat.S_IXUSR else "")
    except OSError:
        return "unreadable"


def _is_bytecode(name: str) -> bool:
    return f"/{_BYTECODE}/" in f"/{name}"


def _is_damaged_bytecode(
    path: Path, written: int, checksum: str, before: _FileState | None
) -> bool:
    """Python checks only the header of a .pyc file, and fails on damage further in."""
    if before:
        return checksum != before.checksum
    # It is new since the last scan. Python renames it into place, which dates the folder as well.
    try:
        return written > path.parent.stat().st_mtime_ns
    except OSError:
        return True
