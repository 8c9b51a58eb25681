"""Writing the journal. Every process of a build appends to it, one whole line of JSON at a time."""

from __future__ import annotations

import json
from typing import NamedTuple

from . import settings

# The kinds of entry, each with its fields. Every build writes these:
STEP = "step"  # its kind, whether it ran, its invocation, and its folder in the store if it has one
FAILED = "failed"  # the invocation of a compiler
COMPILER = "compiler"  # how one that compiled names itself
RELEASES = "releases"  # the CUDA release of each header, library and cuda-bindings that was read
# Only the cache reads these:
FILE = "file"  # a path that was read, and its digest
FACT = "fact"  # a query about a path, and its answer
UNTRACKED = "untracked"  # completes "the last build ...": something with inputs that are not known
UNSUPPORTED = "unsupported"  # Cython or setuptools, its version, and the name that it has changed
# And these say what became of the files of the build's own copy; see `setuptools_hooks`.
TOUCHED = "touched"  # a file or folder
SCANNED = "scanned"  # a file, and a digest of what Cython found in it
COPIED = "copied"  # a file, and its copy
PACKED = "packed"  # a file, its name in the wheel, and the compression
NEW_COPY = "new copy"  # all before this line happened to another copy of the source

MODIFIED_FILES = "git's list of modified files"  # in place of a path, it can be touched too


class Invocation(NamedTuple):
    """What it takes to run a step again, with no backend around it."""

    cwd: str
    argv: list[str]  # a compiler's command; or Cython's source file and the module's name
    variables: dict[str, str]  # those that steer the tool
    cython: str = ""  # its serialized settings


def log(*entry: object) -> None:
    with open(settings.current().journal, "ab", buffering=0) as journal:
        journal.write(json.dumps(entry).encode() + b"\n")
