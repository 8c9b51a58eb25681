"""What some processes of a build did with files: those of one step, or all the others."""

from __future__ import annotations

import os
import stat
import sys
from functools import partial
from io import FileIO
from typing import NamedTuple

from .syscalls import CHANGE, LIST, LOOK, MKDIR, MOVE, REMOVE, SET_STATUS, UNOBSERVED_FD, WRITE

MISSING, FOLDER = "missing", "folder"
NOT_BY_GIT = "(read by another program)"  # in place of a command of git's


class Observation(NamedTuple):
    """Each path is as it was written, made absolute, with its state when it was first used."""

    read: dict[str, list[int]]  # opened or run, with its signature
    looked: dict[str, str]  # asked about, or not found, as `describe` has it
    listed: dict[str, list[str]]  # with the names in it
    written: dict[str, bool]  # with whether it was there before
    used_by_backend: dict[str, list[str]]  # the build's files, with each use that no hook explains
    releases: dict[str, str]  # of the files of CUDA that a compiler, a linker or Cython read
    programs: list[str]  # the name of each that ran
    git_commands: list[tuple[str, list[str]]]  # each with its folder
    why_uncacheable: list[str]  # each completes "the last build ...": inputs that no file shows
    native: list[str]  # each compiler that made code for this processor alone, and did not mark it

    @classmethod
    def empty(cls) -> Observation:
        return cls({}, {}, {}, {}, {}, {}, [], [], [], [])

    def add(self, other: Observation) -> None:
        for name in self._fields:
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, dict):
                ours.update(theirs)
            else:
                ours.extend(theirs)


def record(seen: Observation, path: str, use: str) -> None:
    """The call has not happened yet, so this is the state that it finds."""
    if use == LIST:
        if path not in seen.listed:
            seen.listed[path] = sorted(os.listdir(path)) if os.path.isdir(path) else []
    elif path in seen.written:
        return
    elif use == LOOK or (use == MKDIR and os.path.lexists(path)):
        seen.looked.setdefault(path, describe(path))
    elif use in (WRITE, REMOVE, MKDIR):
        seen.written[path] = os.path.lexists(path)
    else:
        try:
            status = os.stat(path)
        except OSError:
            status = None
        if status and stat.S_ISREG(status.st_mode):
            seen.read.setdefault(path, signature(status))
        elif status and stat.S_ISFIFO(status.st_mode):
            seen.why_uncacheable.append(f"read the pipe {path}")
        else:
            seen.looked.setdefault(path, describe(path) if status else MISSING)
        if use in (CHANGE, MOVE, SET_STATUS):
            seen.written[path] = status is not None


def git_subcommand(argv: list[str]) -> str:
    for before, argument in zip(["", *argv], argv):  # noqa: B905 (Python 3.9)
        is_value = before in ("-C", "-c", "--git-dir", "--work-tree")
        if not (is_value or argument.startswith("-")):
            return argument
    return ""


def unobserved(path: str) -> int | None:
    """The `dir_fd` with which a call on `path` does not stop for the supervisor."""
    return UNOBSERVED_FD if sys.platform == "linux" and path.startswith("/") else None


def open_unobserved(path: str, mode: str) -> FileIO:
    return open_at(path, mode, unobserved(path))


def open_at(path: str, mode: str, dir_fd: int | None) -> FileIO:
    """With no buffer."""
    return FileIO(path, mode, opener=partial(os.open, mode=0o666, dir_fd=dir_fd))


def describe(path: str, dir_fd: int | None = None) -> str:
    """What `stat` and `readlink` tell of it: its kind first, and for a file its size and date."""
    try:
        status, link = os.stat(path, dir_fd=dir_fd, follow_symlinks=False), ""
        if stat.S_ISLNK(status.st_mode):
            link = f"link to {os.readlink(path, dir_fd=dir_fd)}: "
            try:
                status = os.stat(path, dir_fd=dir_fd)
            except OSError:
                return link + MISSING
    except (OSError, ValueError):
        return MISSING
    if stat.S_ISDIR(status.st_mode):
        return link + FOLDER
    kind = "program" if status.st_mode & stat.S_IXUSR else "file"
    return f"{link}{kind}\0{status.st_size} {status.st_mtime_ns}"


def kind_in(description: str) -> str:
    """Less the size and date."""
    return description.partition("\0")[0]


def signature(status: os.stat_result) -> list[int]:
    """It differs once the file has been written to. A new hard link moves the last part too."""
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
