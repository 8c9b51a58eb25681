"""Writing the journal. Every process of a build appends to it, one whole line at a time."""

from __future__ import annotations

import json

from . import settings

STEP = "step"  # its kind, whether it really ran, and its folder in the store
FILE = "file"  # a path that was read, and its digest
FACT = "fact"  # a question about a path, and its answer
UNSEEN = "unseen"  # completes "the last build ...": something whose inputs cannot be known


def note(*entry: object) -> None:
    with open(settings.current().journal, "ab", buffering=0) as journal:
        journal.write(json.dumps(entry).encode() + b"\n")
