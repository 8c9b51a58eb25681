"""All that a build script can have told Cython, or done to it, before it cythonizes a module."""

from __future__ import annotations

import base64
import hashlib
import os
import pickle
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from .. import adapters
from ..store.steps import CannotRedoError

_SCALARS = (type(None), int, float, str, bytes)
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class _State(NamedTuple):
    options: dict[str, Any]
    global_options: dict[str, Any]
    search_path: list[str]
    fingerprint: str


def variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("CYTHON")}


def key_parts(options: Any) -> list[object]:
    """For a step's cache key, beside `fingerprint`. They are the same under every Python."""
    return [
        adapters.effective_option_values(options),
        adapters.global_options(),
        sorted(variables().items()),
        adapters.CYTHON.version,  # in a container, the backend may have chosen it
    ]


def serialize(options: Any, its_fingerprint: str) -> str:
    """Empty if the settings hold something that cannot leave this process."""
    state = _State(
        adapters.option_values(options), adapters.global_options(), sys.path, its_fingerprint
    )
    try:
        return base64.b64encode(zlib.compress(pickle.dumps(tuple(state)))).decode()
    except (pickle.PicklingError, AttributeError, TypeError):
        return ""


def restore(serialized: str) -> Any:
    """Give this process the settings, and return the options."""
    state = _deserialize(serialized)
    if not state.fingerprint or state.fingerprint != first_fingerprint():
        raise CannotRedoError("a build script has changed Cython's own code")
    adapters.set_global_options(state.global_options)
    sys.path[:] = state.search_path
    return adapters.options_from(state.options)


@contextmanager
def options_in(serialized: str) -> Iterator[Any]:
    """The global ones hold during the block."""
    state = _deserialize(serialized)
    with adapters.using_global_options(state.global_options):
        yield adapters.options_from(state.options)


def _deserialize(serialized: str) -> _State:
    try:
        return _State(*pickle.loads(zlib.decompress(base64.b64decode(serialized))))
    except (zlib.error, ImportError, AttributeError) as error:
        raise CannotRedoError("Cython's settings hold an object of a build script") from error


def fingerprint() -> str:
    """Of Cython's modules and classes: a build script may have set a value in one.

    It is empty if one holds code from outside Cython, whose own inputs are not known.
    """
    return _described(identities())


def identities() -> int:
    """Within one process, it changes when anything in those modules and classes is replaced."""
    items = chain.from_iterable(namespace.items() for namespace in _namespaces())
    return hash(tuple(id(v) for name, v in items if name not in adapters.SELF_CHANGING_ATTRIBUTES))


@cache
def first_fingerprint() -> str:
    """In a worker, that of a fresh Cython."""
    return fingerprint()


@cache
def _described(for_identities: int) -> str:
    """Describing takes ten times as long as seeing that nothing has been replaced."""
    described, home = [], ascii(adapters.cython_folders()[0])[1:-1]
    for namespace in _namespaces():
        for name, value in namespace.items():
            if _is_foreign_code(value):
                return ""
            # What Python itself puts in a module or class differs from one Python to the next.
            is_pythons = name.startswith("_") and name.endswith("_")
            if not (is_pythons or name in adapters.SELF_CHANGING_ATTRIBUTES):
                described.append((name, _describe(value).replace(home, "")))
    return hashlib.sha256(ascii([item for item in described if item[1]]).encode()).hexdigest()


def _describe(value: Any) -> str:
    if isinstance(value, _SCALARS):
        return ascii(value)
    if isinstance(value, dict):
        value = [*value.keys(), *value.values()]
    if isinstance(value, (list, tuple, set, frozenset)):
        return " ".join(sorted(ascii(item) for item in value if isinstance(item, _SCALARS)))
    return ""


def _is_foreign_code(value: Any) -> bool:
    function = getattr(value, "fget", None) if isinstance(value, property) else value
    if isinstance(function, (staticmethod, classmethod, MethodType)):
        function = function.__func__
    if isinstance(function, partial):
        function = function.func
    if isinstance(function, FunctionType):
        return _is_foreign_module(function.__globals__.get("__name__", ""))
    return _is_foreign_module((value if isinstance(value, type) else type(value)).__module__)


@cache
def _is_foreign_module(name: str) -> bool:
    if name.startswith(("Cython", "cython", "_cython", __name__.partition(".")[0])):
        return False
    if name not in sys.modules or name == "__main__":  # a script that was run by `exec`
        return not name.startswith("namedtuple")
    file = getattr(sys.modules[name], "__file__", None) or _STANDARD_LIBRARY
    return not file.startswith(_STANDARD_LIBRARY) or "site-packages" in file


@cache
def _namespaces() -> list[Mapping[str, Any]]:
    adapters.import_cython()
    return list(adapters.cython_namespaces())
