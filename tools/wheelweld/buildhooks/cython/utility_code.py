"""Parsing Cython's files of utility code ahead of time, in a process that forks for each module.

Cython parses each at its first use, which takes a sixth of a small module's time. Its own cache
gets them only just before a module is cythonized, as a build script may yet change what they hold.
"""

from __future__ import annotations

from typing import Any

from .. import adapters

_parsed: dict[str, dict[str, Any]] = {}  # by the fingerprint of the Cython that did it


def parse_ahead(fingerprint: str) -> None:
    if fingerprint and fingerprint not in _parsed:
        _parsed[fingerprint] = adapters.parse_utility_files()


def hand_over(fingerprint: str) -> None:
    if parsed := _parsed.get(fingerprint):
        adapters.cache_utility_files(parsed)
