"""Parsing installed .pxd files ahead of time, in a process that forks for each module.

Only the syntax tree is reused, from before any name is declared, and only where making it changes
nothing else. So the generated code is what it would have been.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from .. import adapters
from ..adapters import PxdParse
from . import state

_trees: dict[tuple[PxdParse, str], Any] = {}  # by the digest of the text too; None if unusable
_parser = 0  # the identities of the Cython that made them
met: list[PxdParse] = []  # by this process


def take_tree(parse: PxdParse) -> Any:
    """Each tree serves once, as Cython goes on to change it."""
    if not parse.path.startswith(sys.prefix + os.sep):
        return None
    met.append(parse)
    return _trees.pop((parse, _digest(parse.path)), None)


def forget_if_patched() -> None:
    """A build script may have patched Cython since the trees were made."""
    global _parser
    if _parser != (now := state.identities()):
        _trees.clear()
        _parser = now


def parse_ahead(parses: Iterable[Sequence[Any]], options: Any) -> None:
    for parse in map(PxdParse._make, parses):
        with suppress(OSError):
            key = parse, _digest(parse.path)
            if key not in _trees:
                tree = adapters.parse_pxd(parse, options)
                _trees[key] = tree if _digest(parse.path) == key[1] else None


def _digest(path: str) -> str:
    with open(path, "rb") as stream:  # which also shows the step that it was read
        return hashlib.sha256(stream.read()).hexdigest()
