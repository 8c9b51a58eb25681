"""The inputs of a step or of a whole build, in a form that can be checked again later.

Paths are stored as written, never resolved: checking one follows its links as they are then.
"""

from __future__ import annotations

import fnmatch
import hashlib
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from ... import memos
from ..observation import (
    FOLDER,
    MISSING,
    Observation,
    describe,
    kind_in,
    open_at,
    signature,
    unobserved,
)

UNKNOWN = "unknown"  # in place of a digest, it matches no file

# A file written this recently could be written again without its dates moving.
_SETTLING_NS = 50 * 10**6
_LARGE_FILE = 2**20

_digests: dict[tuple[int, ...], str] = {}  # by signature


class FileState(NamedTuple):
    digest: str
    signature: list[int]  # a file that still has it need not be read


class Inputs(NamedTuple):
    files: dict[str, FileState]  # those that were read or run
    looks: dict[str, str]  # those that were only asked about
    listings: dict[str, tuple[str, list[str]]]  # for each folder, a pattern and what it matched
    missing: dict[str, list[str]]  # for each folder, the names that were not found in it

    @classmethod
    def empty(cls) -> Inputs:
        return cls({}, {}, {}, {})

    @classmethod
    def decode(cls, fields: list[Any]) -> Inputs:
        files, *others = fields
        return cls({path: FileState(*state) for path, state in files.items()}, *others)

    @classmethod
    def of(
        cls,
        seen: Observation,
        counts: Callable[[str], bool] = lambda path: True,
        *,
        dates_matter: bool,
        listed_for: str = "*",
    ) -> Inputs:
        """What was there before the processes ran, among the paths for which `counts` is true."""
        made = {path for path, was_there in seen.written.items() if not was_there}

        # A compiler looks for thousands of headers in the same few folders.
        @cache
        def is_made(path: str) -> bool:
            return path in made or (bool(path) and is_made(_parent(path)))

        @cache
        def is_missing(folder: str) -> bool:
            return bool(folder) and describe(folder, unobserved(folder)) == MISSING

        def is_input(path: str) -> bool:
            return counts(path) and path not in made and not is_made(_parent(path))

        files = {}
        for path, was in seen.read.items():
            if is_input(path):
                state = file_state(path, unobserved(path))
                is_same = path in seen.written or has_signature(path, was)
                files[path] = state if is_same else FileState(UNKNOWN, [])
        implied = {folder for path in files for folder in _parents(path)}
        looks, missing = {}, defaultdict(set)
        for path, description in seen.looked.items():
            if path in files or path in seen.written or not is_input(path):
                continue
            if description == MISSING:
                folder, _, name = path.rpartition("/")
                # One entry stands for all that a search tried below a folder that is not there.
                while is_missing(folder):
                    folder, _, name = folder.rpartition("/")
                missing[folder].add(name)
            elif not (description == FOLDER and path in implied):
                looks[path] = description if dates_matter else kind_in(description)
        listings = {}
        for folder, names in seen.listed.items():
            if is_input(folder):
                before = {name for name in names if os.path.join(folder, name) not in made}
                after = (n for n in _names(folder) if os.path.join(folder, n) in made)
                listings[folder] = listed_for, _matching({*before, *after}, listed_for)
        return cls(files, looks, listings, {folder: sorted(missing[folder]) for folder in missing})

    @classmethod
    def joined(cls, parts: Iterable[Inputs]) -> Inputs:
        """A path that two parts saw in two states was saved between them."""
        whole = cls.empty()
        for part in parts:
            for path, state in part.files.items():
                if whole.files.setdefault(path, state).digest != state.digest:
                    whole.files[path] = FileState(UNKNOWN, [])
            for path, description in part.looks.items():
                known = whole.looks.setdefault(path, description)
                if known == kind_in(description):
                    whole.looks[path] = description
                elif description not in (known, kind_in(known)):
                    whole.looks[path] = UNKNOWN
            for folder, listing in part.listings.items():
                if whole.listings.get(folder, [""])[0] != "*":
                    whole.listings[folder] = listing
            for folder, names in part.missing.items():
                if (others := whole.missing.setdefault(folder, names)) != names:
                    whole.missing[folder] = sorted({*others, *names})
        return whole

    def only(self, counts: Callable[[str], bool]) -> Inputs:
        missing = {
            folder: [name for name in names if counts(f"{folder}/{name}")]
            for folder, names in self.missing.items()
        }
        return Inputs(
            {path: state for path, state in self.files.items() if counts(path)},
            {path: state for path, state in self.looks.items() if counts(path)},
            {path: state for path, state in self.listings.items() if counts(path)},
            {folder: names for folder, names in missing.items() if names},
        )

    def first_change(self, copy: str = "\0") -> str | None:
        """A path that is no longer as it was, if there is one.

        Under the folder `copy` the calls are observed, so that the copy gets what it lacks.
        """

        def dir_fd(path: str) -> int | None:
            return None if path.startswith(copy) else unobserved(path)

        remember_digests(self.files.values())
        for path, state in self.files.items():
            if file_state(path, dir_fd(path)).digest != state.digest:
                return path
        for path, was in self.looks.items():
            now = describe(path, dir_fd(path))
            if was not in (now, kind_in(now)):
                return path
        # Most inputs are of this kind, and `stat` would raise for each.
        if self.missing and not _exists("/", unobserved("/")):  # an old container refuses the call
            return "/"
        for folder, names in self.missing.items():
            start = dir_fd(f"{folder}/")
            for name in names:
                if _exists(f"{folder}/{name}", start):
                    return f"{folder}/{name}"
        for folder, (pattern, names) in self.listings.items():
            if _matching(_names(folder), pattern) != names:
                return folder
        return None

    def without(self, other: Inputs) -> Inputs:
        """Less what `other` has in the same state."""
        return Inputs(
            {path: was for path, was in self.files.items() if other.files.get(path) != was},
            {path: was for path, was in self.looks.items() if other.looks.get(path) != was},
            {path: was for path, was in self.listings.items() if other.listings.get(path) != was},
            {path: was for path, was in self.missing.items() if other.missing.get(path) != was},
        )


def remember_digests(files: Iterable[FileState]) -> None:
    for digest, known in files:
        if known:
            _digests[tuple(known)] = digest


def absolute(path: str) -> str:
    """Unlike `abspath`, it leaves `..` alone, which after a link is not the folder before."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path.removeprefix("./"))


def file_digest(path: str) -> str:
    return file_state(path).digest


def file_state(path: str, dir_fd: int | None = None) -> FileState:
    try:
        status = os.stat(path, dir_fd=dir_fd)
        known = signature(status)
        if digest := _digests.get(tuple(known)):
            return FileState(digest, known)
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would take what it holds
            return FileState("no file", [])
        hasher = hashlib.sha256()
        with open_at(path, "rb", dir_fd) as stream:
            while block := stream.read(2**18):
                hasher.update(block)
    except OSError:
        return FileState(MISSING, [])
    # On Windows, ctime is when the file was created, and does not move.
    if os.name == "nt" or time.time_ns() - status.st_ctime_ns < _SETTLING_NS:
        return FileState(hasher.hexdigest(), [])
    _digests[tuple(known)] = hasher.hexdigest()
    return FileState(hasher.hexdigest(), known)


@contextmanager
def digests_kept_in(file: str) -> Iterator[None]:
    """Those of large files, or each process of a build would hash the compiler again."""
    known = memos.load(file, lambda pairs: {tuple(of): digest for of, digest in pairs}) or {}
    _digests.update(known)
    yield
    large = {
        (inode, size, *dates): digest
        for (inode, size, *dates), digest in _digests.copy().items()
        if size >= _LARGE_FILE
    }
    if large.keys() - known.keys():
        memos.save(file, [*large.items()])


def has_signature(path: str, was: list[int]) -> bool:
    try:
        status = os.stat(path, dir_fd=unobserved(path))
    except OSError:
        return False
    # ctime cannot be back-dated, but it also moves when an installer adds a hard link elsewhere.
    compared = len(was) if status.st_nlink == 1 else len(was) - 1
    return signature(status)[:compared] == was[:compared]


def _exists(path: str, dir_fd: int | None) -> bool:
    return os.access(path, os.F_OK, dir_fd=dir_fd, follow_symlinks=False)


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _parents(path: str) -> Iterable[str]:
    while path := _parent(path):
        yield path


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _matching(names: Iterable[str], pattern: str) -> list[str]:
    return sorted(set(fnmatch.filter(names, pattern)) - {"__pycache__"})
