"""Holding a release to its toolchain: which files of this machine a compiler or linker has used."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

# What glibc reads for any program, to translate its messages.
OF_GLIBC = re.compile(r"/usr/(lib[^/]*/([^/]+/)?gconv|(lib|share)/locale(-langpack)?)/")


def outside(paths: Iterable[str], folders: Sequence[str]) -> list[str]:
    """The files among `paths` that lie in none of `folders`, once links are followed."""
    prefixes = tuple(f"{folder}/" for folder in folders)
    return sorted(
        path
        for path in set(map(os.path.realpath, paths))
        if not (path.startswith(prefixes) or OF_GLIBC.match(path)) and os.path.isfile(path)
    )
