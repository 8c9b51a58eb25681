"""What a step's result depends on, in a form that can be checked again later."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Iterable
from typing import NamedTuple

_VERSIONED_PXD = re.compile(r"\.cython-\d+(?=\.pxd$)")
_DEEPEST_SEARCH = 8
# A file written this recently could be written again without its dates moving.
_SETTLING_NS = 2 * 10**9

_digests: dict[tuple[object, ...], str] = {}


class Dependencies(NamedTuple):
    """The files that were read, and all files that the search for them could have found.

    The second part notices a new header that shadows one which has not itself changed.
    """

    files: dict[str, str]
    folders: list[str]
    names: list[str]
    candidates: list[str]

    @classmethod
    def gather(
        cls, files: dict[str, str], folders: Iterable[str], names: Iterable[str]
    ) -> Dependencies:
        folders, names = sorted(set(folders)), sorted(set(names))
        return cls(files, folders, names, find(folders, names))

    def first_change(self) -> str | None:
        """A file that is no longer as it was, if there is one."""
        for path, expected in self.files.items():
            if file_digest(path) != expected:
                return path
        return min(set(find(self.folders, self.names)) ^ set(self.candidates), default=None)


def digests_as_read(paths: Iterable[str], started_ns: int) -> dict[str, str]:
    """A file that changed while the step ran gets a digest that will never match."""
    files = sorted({os.path.join(os.getcwd(), path) for path in paths if os.path.isfile(path)})
    digests = {path: file_digest(path) for path in files}
    return {
        path: "unknown" if started_ns < _last_written_ns(path) <= time.time_ns() else digest
        for path, digest in digests.items()
    }


def _last_written_ns(path: str) -> int:
    status = os.stat(path)
    # ctime cannot be back-dated, but it also moves when an installer adds a hard link elsewhere.
    return status.st_ctime_ns if status.st_nlink == 1 and os.name != "nt" else status.st_mtime_ns


def file_digest(path: str) -> str:
    try:
        status = os.stat(path)
        signature = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if signature in _digests:
            return _digests[signature]
        with open(path, "rb") as stream:
            digest = hashlib.sha256(stream.read()).hexdigest()
    except OSError:
        return "missing"
    if time.time_ns() - max(status.st_ctime_ns, status.st_mtime_ns) > _SETTLING_NS:
        _digests[signature] = digest
    return digest


def path_parts(paths: Iterable[str]) -> set[str]:
    return {part for path in paths for part in re.split(r"[\\/]", path)} - {"", ".", ".."}


def find(folders: Iterable[str], names: Iterable[str]) -> list[str]:
    """The files that any path made of `names` reaches from any of `folders`."""
    wanted, found, seen = set(names), [], set()
    level = set(folders)
    for _ in range(_DEEPEST_SEARCH):
        seen |= level
        below = set()
        for entry in (entry for folder in level for entry in _entries(folder)):
            name = entry.name
            if name in wanted or (".cython-" in name and _VERSIONED_PXD.sub("", name) in wanted):
                if entry.is_dir():
                    below.add(entry.path)
                else:
                    found.append(entry.path)
        level = below - seen
    return sorted(found)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
