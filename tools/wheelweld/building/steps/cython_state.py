"""All that a build script can have told Cython, or done to it, before a translation."""

from __future__ import annotations

import base64
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any

from .recipes import CannotRedoError

_WITHOUT_EFFECT = {"cache", "quiet", "timestamps", "verbose"}
# These change by themselves. The counter only puts includes in order.
_NO_PATCH = {"__doc__", "__slotnames__", "__warningregistry__", "__builtins__", "counter"}
_SCALARS = (type(None), int, float, str, bytes)
_CONTAINERS = (list, tuple, set, frozenset, dict)
# Those that a translation would load for itself, each time.
_MODULES = (
    *("Main", "Parsing", "Pipeline", "ModuleNode", "Optimize", "FlowControl", "FusedNode"),
    *("AnalysedTreeTransforms", "AutoDocTransforms", "CodeGeneration", "TypeInference"),
    *("Buffer", "CythonScope", "Dataclass", "MemoryView", "TreeFragment", "UtilityCode"),
)


@cache
def load_compiler() -> None:
    for name in _MODULES:
        with suppress(ImportError):
            import_module(f"Cython.Compiler.{name}")
    _namespaces()


def own_options(options: Any) -> dict[str, Any]:
    """Less `create_extension`, which is no part of a translation."""
    return {name: value for name, value in vars(options).items() if not callable(value)}


def module_wide_options() -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(sys.modules["Cython.Compiler.Options"]).items()
        if isinstance(value, (*_SCALARS, *_CONTAINERS))
        and not name.startswith("__")
        and name != "directive_types"
    }


def variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("CYTHON")}


def configuration(options: Any) -> list[object]:
    """For a step's key. It is the same under every Python."""
    effective = {k: v for k, v in own_options(options).items() if k not in _WITHOUT_EFFECT}
    version = sys.modules["Cython"].__version__  # in a container, the back end may have chosen it
    return [effective, module_wide_options(), sorted(variables().items()), version]


def pack(options: Any) -> str:
    """Empty if the settings hold something that cannot leave this process."""
    state = own_options(options), module_wide_options(), sys.path, fingerprint()
    try:
        return base64.b64encode(pickle.dumps(state)).decode()
    except (pickle.PicklingError, AttributeError, TypeError):
        return ""


def unpack(packed: str) -> Any:
    """Give this process the settings, and return the options."""
    options, module_wide, search_path, expected = _read(packed)
    if expected != first_fingerprint():
        raise CannotRedoError("a build script has changed Cython's own code")
    vars(sys.modules["Cython.Compiler.Options"]).update(module_wide)
    sys.path[:] = search_path
    return options


def options_in(packed: str) -> Any:
    return _read(packed)[0]


def _read(packed: str) -> tuple[Any, dict[str, Any], list[str], str]:
    try:
        own, *others = pickle.loads(base64.b64decode(packed))
    except (EOFError, ImportError, AttributeError) as error:
        raise CannotRedoError("Cython's settings hold an object of a build script") from error
    options = object.__new__(sys.modules["Cython.Compiler.Options"].CompilationOptions)
    vars(options).update(own)
    return (options, *others)


def fingerprint() -> str:
    """Differs from that of a fresh Cython if a module or class of it has been patched."""
    load_compiler()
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
        if name not in _NO_PATCH
    ]
    return hashlib.sha256(ascii(described).encode()).hexdigest()


def _describe(value: Any) -> object:
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, _CONTAINERS):
        return len(value)
    code = getattr(getattr(value, "__func__", value), "__code__", None)
    return getattr(code, "co_filename", None) or getattr(value, "__module__", None)


@cache
def _namespaces() -> list[Mapping[str, Any]]:
    return list(_walk())


def _walk() -> Iterator[Mapping[str, Any]]:
    for name in sorted(sys.modules):
        if name.startswith("Cython.Compiler.") and name != "Cython.Compiler.Options":
            yield (namespace := vars(sys.modules[name]))
            classes = (value for value in namespace.values() if isinstance(value, type))
            yield from (vars(found) for found in classes if found.__module__ == name)
