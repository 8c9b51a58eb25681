"""Writing the journal. Every process of a build appends to it, one whole line at a time."""

from __future__ import annotations

import json

from . import settings

STEP = "step"  # its kind, whether it really ran, its folder in the store, and its recipe
FAILED = "failed"  # the recipe of a compiler call
FILE = "file"  # a path that was read, and its digest
FACT = "fact"  # a question about a path, and its answer
UNSEEN = "unseen"  # completes "the last build ...": something whose inputs cannot be known
# What became of the files of the build's own copy; see `handling`.
TOUCHED = "touched"  # a file or folder
SCANNED = "scanned"  # a file, and a digest of what Cython found in it
COPIED = "copied"  # a file, and its copy
PACKED = "packed"  # a file, its name in the wheel, and the compression
NEW_COPY = "new copy"  # all before this line happened to another copy of the source

MODIFIED_FILES = "git's list of modified files"  # in place of a path, it can be touched too


def note(*entry: object) -> None:
    with open(settings.current().journal, "ab", buffering=0) as journal:
        journal.write(json.dumps(entry).encode() + b"\n")
