"""Parsing installed .pxd files ahead of time, in a process that forks for each translation.

Only the parser's tree is kept, and only where parsing changes nothing else. So the generated code
is what it would have been.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from . import cython_state


class Pxd(NamedTuple):
    """A file, and all else that its tree follows from."""

    path: str
    description: str
    module: str
    language_level: int | None
    futures: str
    digest: str  # of its text and of the settings that the parser reads


_trees: dict[Pxd, Any] = {}  # None for one that is of no use
_parser = ""  # the fingerprint of the Cython that made them
met: list[Pxd] = []  # by this process


def wrap(main: Any) -> None:
    parse = main.Context.parse

    def parse_or_take(context: Any, source: Any, scope: Any, pxd: bool, **named: Any) -> Any:
        if pxd and getattr(source, "filename", "").startswith(sys.prefix + os.sep):
            met.append(this := _identify(context, source, named["full_module_name"]))
            if (tree := _trees.pop(this, None)) is not None:
                scope.cpp = context.cpp
                return tree
        return parse(context, source, scope, pxd, **named)

    main.Context.parse = parse_or_take


def parse_ahead(pxds: Iterable[Pxd], options: Any) -> None:
    """Also forgets the trees from before a build script patched Cython."""
    global _parser
    if _parser != (now := cython_state.fingerprint()):
        _trees.clear()
        _parser = now
    for pxd in pxds:
        if pxd not in _trees:
            _parse(pxd, options)


def _parse(pxd: Pxd, options: Any) -> None:
    from Cython.Compiler import Errors, Future, Main

    if not hasattr(Errors, "init_thread"):  # before Cython 3
        return
    context, scope = Main.Context.from_options(options), SimpleNamespace(included_files=[])
    context.language_level = pxd.language_level
    context.future_directives = {getattr(Future, name) for name in pxd.futures.split()}
    source = Main.FileSourceDescriptor(pxd.path, pxd.description)
    Errors.init_thread()
    with suppress(Errors.CompileError, OSError):
        if pxd == _identify(context, source, pxd.module):
            tree = context.parse(source, scope, pxd=True, full_module_name=pxd.module)
            is_alone = pxd == _identify(context, source, pxd.module) and not scope.included_files
            _trees[pxd] = tree if is_alone else None


def _identify(context: Any, source: Any, module: str) -> Pxd:
    read = (
        context.cpp,
        getattr(context, "legacy_implicit_noexcept", None),
        context.compiler_directives,
        getattr(context.options, "compile_time_env", None),
        sys.modules["Cython.Compiler.Options"].warning_errors,
    )
    with open(source.filename, "rb") as stream:  # which also shows the step that it was read
        digest = hashlib.sha256(stream.read() + ascii(read).encode()).hexdigest()
    known = vars(sys.modules["Cython.Compiler.Future"]).items()
    futures = [name for name, it in known if any(it is on for on in context.future_directives)]
    names = str(source.filename), str(source.path_description), str(module)
    return Pxd(*names, context.language_level, " ".join(futures), digest)
