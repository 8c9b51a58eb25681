"""What a result depends on, in a form that can be checked again later.

Paths are stored as written, never resolved: checking one follows its links as they are then.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

UNKNOWN = "unknown"  # in place of a digest, it matches no file
PRECOMPILED = (".gch", ".pch")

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
    facts: Mapping[str, str] = MappingProxyType({})  # see `answer`

    @classmethod
    def gather(
        cls,
        read: Iterable[str],
        folders: Iterable[str],
        names: Iterable[str],
        queries: Iterable[str],
        *,
        started_ns: int,
        outputs: Iterable[str] = (),
    ) -> Dependencies:
        """What a step that began at `started_ns` depends on, now that it has ended."""
        written = set(map(absolute, outputs))
        paths = {absolute(path) for path in read if os.path.isfile(path)} - written
        folders, names = sorted(set(map(absolute, folders))), sorted(set(names))
        candidates = [path for path in find(folders, names) if path not in written]
        identities = set(map(_identity, paths))
        for path in set(candidates) - paths:
            # gcc reports neither a precompiled header, nor the links that led to a system header.
            if path.endswith(PRECOMPILED) or _identity(path) in identities:
                paths.add(path)
        # The build's own files first: they are the likeliest to have changed.
        here = os.getcwd()
        ordered = sorted(paths, key=lambda path: (not path.startswith(here), path))
        files = {path: file_digest(path) for path in ordered}
        files.update(dict.fromkeys(written_since([*files, *candidates], started_ns), UNKNOWN))
        facts = {query: answer(query) for query in sorted(queries)}
        return cls(files, folders, names, candidates, facts)

    def first_change(self, outputs: Iterable[str] = ()) -> str | None:
        """A file that is no longer as it was, if there is one."""
        for path, expected in self.files.items():
            if file_digest(path) != expected:
                return path
        for query, expected in self.facts.items():
            if answer(query) != expected:
                return query.partition(" ")[2]
        found = set(find(self.folders, self.names)).difference(outputs)
        return min(found ^ set(self.candidates), default=None)


def absolute(path: str) -> str:
    """Unlike `abspath`, it leaves `..` alone, which after a link is not the folder before."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path.removeprefix("./"))


def normalised(path: str | bytes | os.PathLike[str]) -> str:
    return os.path.normpath(absolute(os.fsdecode(path)))


def answer(query: str) -> str:
    """`exists PATH`, `status PATH` (what `stat` shows) or `listing PATH`."""
    kind, _, path = query.partition(" ")
    try:
        if kind == "listing":
            names = sorted(set(os.listdir(path)) - {"__pycache__"})
            return hashlib.sha256(os.fsencode("/".join(names))).hexdigest()
        status = os.stat(path)
        if kind == "exists":
            return "yes"
        link = f" -> {os.readlink(path)}" if os.path.islink(path) else ""
    except OSError:
        return "missing"
    if stat.S_ISDIR(status.st_mode):
        return f"folder{link}"
    return f"{status.st_mode:o} {status.st_size} {status.st_mtime_ns}{link}"


def climbing_queries(spellings: Iterable[str], folders: Iterable[str]) -> set[str]:
    """For names such as `../config.h`, which lead out of the folders that `find` looks into."""
    climbing = [name for name in spellings if ".." in name or os.path.isabs(name)]
    return {f"exists {os.path.join(absolute(f), name)}" for f in folders for name in climbing}


def written_since(paths: Iterable[str], started_ns: int) -> list[str]:
    """Those that were saved, or whose way through a link was changed, after `started_ns`."""
    changed: dict[str, bool] = {}

    def has_changed(path: str) -> bool:
        if path not in changed:
            parent = os.path.dirname(path)
            itself = started_ns < _last_written_ns(path) <= time.time_ns()
            changed[path] = itself or (parent != path and has_changed(parent))
        return changed[path]

    return list(filter(has_changed, paths))


def _last_written_ns(path: str) -> int:
    try:
        link = os.lstat(path)
        status = os.stat(path) if stat.S_ISLNK(link.st_mode) else link
    except OSError:
        return 0
    pointed = link.st_ctime_ns if stat.S_ISLNK(link.st_mode) else 0
    if stat.S_ISDIR(status.st_mode):
        return pointed
    # ctime cannot be back-dated, but it also moves when an installer adds a hard link elsewhere.
    trusted = status.st_nlink == 1 and os.name != "nt"
    return max(pointed, status.st_ctime_ns if trusted else status.st_mtime_ns)


def _identity(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return path
    return status.st_dev, status.st_ino


def file_digest(path: str) -> str:
    try:
        status = os.stat(path)
        signature = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if signature in _digests:
            return _digests[signature]
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would take what it holds
            return "no file"
        digest = hashlib.sha256()
        with open(path, "rb", buffering=0) as stream:
            while block := stream.read(2**18):
                digest.update(block)
    except OSError:
        return "missing"
    if time.time_ns() - max(status.st_ctime_ns, status.st_mtime_ns) > _SETTLING_NS:
        _digests[signature] = digest.hexdigest()
    return digest.hexdigest()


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
