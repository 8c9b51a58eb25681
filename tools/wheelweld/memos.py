"""Cache keys, and the small records that the cache holds. A damaged record is a cache miss.

The build hooks use this module too, so it needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


def cache_key(*values: object) -> str:
    """A digest of `values`. It also keeps secrets, as in variables, out of the cache."""
    return hashlib.sha256(serialize(values).encode()).hexdigest()[:32]


def serialize(value: object) -> str:
    """JSON that is the same in every process. What JSON has no type for becomes text."""
    return json.dumps(value, default=_as_text)


def save(file: str | os.PathLike[str], value: object) -> None:
    """Write a line with the checksum and a line of JSON, which only their owner can read."""
    body = serialize(value).encode()
    draft = f"{os.fspath(file)}.{os.urandom(8).hex()}"
    os.makedirs(os.path.dirname(draft), exist_ok=True)
    with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        stream.write(_checksum(body) + b"\n" + body)
    os.replace(draft, file)


def load(file: str | os.PathLike[str], decode: Callable[[Any], _T]) -> _T | None:
    """What `decode` makes of the saved value. None if it is missing, damaged or misshapen."""
    try:
        with open(file, "rb") as stream:
            checksum, _, body = stream.read().partition(b"\n")
        return decode(json.loads(body)) if checksum == _checksum(body) else None
    except (OSError, ValueError, TypeError, LookupError):
        return None


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _as_text(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (set, frozenset)):
        return sorted(map(repr, value))
    # The repr of a function holds its address, which differs in each process.
    return getattr(value, "__qualname__", None) or repr(value)
