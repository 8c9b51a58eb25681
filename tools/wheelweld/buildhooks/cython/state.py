"""All that a build script can have told Cython, or done to it, before it cythonizes a module."""

from __future__ import annotations

import base64
import hashlib
import os
import pickle
import sys
from collections.abc import Mapping
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from .. import adapters
from ..store.steps import CannotRedoError

# These change with no patch.
_SELF_CHANGING = {
    *("__doc__", "__slotnames__", "__warningregistry__", "__builtins__"),
    *adapters.SELF_CHANGING_ATTRIBUTES,
}


class _State(NamedTuple):
    options: dict[str, Any]
    global_options: dict[str, Any]
    search_path: list[str]
    fingerprint: str


def variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("CYTHON")}


def key_parts(options: Any) -> list[object]:
    """For a step's cache key. They are the same under every Python."""
    return [
        adapters.effective_option_values(options),
        adapters.global_options(),
        sorted(variables().items()),
        adapters.CYTHON.version,  # in a container, the backend may have chosen it
    ]


def serialize(options: Any) -> str:
    """Empty if the settings hold something that cannot leave this process."""
    state = _State(
        adapters.option_values(options), adapters.global_options(), sys.path, fingerprint()
    )
    try:
        return base64.b64encode(pickle.dumps(tuple(state))).decode()
    except (pickle.PicklingError, AttributeError, TypeError):
        return ""


def restore(serialized: str) -> Any:
    """Give this process the settings, and return the options."""
    state = _deserialize(serialized)
    if state.fingerprint != first_fingerprint():
        raise CannotRedoError("a build script has changed Cython's own code")
    adapters.set_global_options(state.global_options)
    sys.path[:] = state.search_path
    return adapters.options_from(state.options)


def options_in(serialized: str) -> Any:
    return adapters.options_from(_deserialize(serialized).options)


def _deserialize(serialized: str) -> _State:
    try:
        return _State(*pickle.loads(base64.b64decode(serialized)))
    except (EOFError, ImportError, AttributeError) as error:
        raise CannotRedoError("Cython's settings hold an object of a build script") from error


def fingerprint() -> str:
    """Differs from that of a fresh Cython if a module or class of it has been patched."""
    values = chain.from_iterable(namespace.values() for namespace in _namespaces())
    return _described(hash(tuple(map(id, values))))


@cache
def first_fingerprint() -> str:
    """In a worker, that of a fresh Cython."""
    return fingerprint()


@cache
def _described(identities: int) -> str:
    """Describing takes ten times as long as seeing that nothing has been replaced."""
    described = [
        (name, _describe(value))
        for namespace in _namespaces()
        for name, value in namespace.items()
        if name not in _SELF_CHANGING
    ]
    return hashlib.sha256(ascii(described).encode()).hexdigest()


def _describe(value: Any) -> object:
    if isinstance(value, (type(None), int, float, str, bytes)):
        return value
    if isinstance(value, (list, tuple, set, frozenset, dict)):
        return len(value)
    code = getattr(getattr(value, "__func__", value), "__code__", None)
    return getattr(code, "co_filename", None) or getattr(value, "__module__", None)


@cache
def _namespaces() -> list[Mapping[str, Any]]:
    adapters.import_cython()
    return list(adapters.cython_namespaces())
