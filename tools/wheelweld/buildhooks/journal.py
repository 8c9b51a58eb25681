"""Writing the journal. Every process of a build appends to it, one whole line of JSON at a time."""

from __future__ import annotations

import json
from typing import NamedTuple

from . import settings
from .observation import open_unobserved

# The kinds of entry, each with its fields. Every build writes these:
STEP = "step"  # its kind, whether it ran, its invocation, and its folder in the store if it has one
FAILED = "failed"  # the invocation of a compiler
KILLED = "killed"  # the name of a compiler or linker that got SIGKILL, as when memory runs out
COMPILER = "compiler"  # how one that compiled names itself
RELEASES = "releases"  # the CUDA release of each header, library and cuda-bindings that was read
UNSUPPORTED = "unsupported"  # Cython or setuptools, its version, and the name that it has changed
OF_THIS_MACHINE = "of this machine"  # a compiler, header or library outside `confined_to`
# The observer writes these:
OBSERVED = "observed"  # an `Observation`, of all that is in no cached step
COMMAND = (
    "command"  # its number, its parent's, its `CommandLine` if it can run alone, and what it saw
)
MIRRORED = "mirrored"  # the mirror's `Report`
UNOBSERVABLE = "unobservable"  # completes "the build ...": why it must run again, unobserved
# Only the cache reads these. They say what became of the files of the build's own copy.
GIT_OF_SCM = "git of scm"  # the arguments of a call of git that setuptools-scm made
USED_BY_BACKEND = "used_by_backend"  # a file or folder whose contents may have swayed the backend
SCANNED = "scanned"  # a file, with the search path, its cimports, and a digest of all else found
COPIED = "copied"  # a file, and its copy
PACKED = (
    "packed"  # a file, its digest, its name in the wheel, and the method and level of compression
)
NEW_COPY = "new copy"  # all before this line happened to another copy of the source


class Invocation(NamedTuple):
    """What it takes to run a step again, with no backend around it."""

    cwd: str
    argv: list[str]  # a compiler's command; or Cython's source file and the module's name
    variables: dict[str, str]  # those that steer the tool
    cython: str = ""  # its serialized settings


class CommandLine(NamedTuple):
    """The same for any other program that the build started."""

    program: str
    cwd: str
    argv: list[str]
    variables: dict[str, str | None]  # those that were not the backend's own
    prints_to_log: bool  # or else to its parent, which might read it


def log(*entry: object) -> None:
    append(settings.current().journal, *entry)


def append(file: str, *entry: object) -> None:
    with open_unobserved(file, "ab") as journal:
        journal.write(json.dumps(entry).encode() + b"\n")
