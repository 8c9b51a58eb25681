"""Parsing installed .pxd files ahead of time, in a process that forks for each translation.

Only the parser's tree is kept, and only where parsing changes nothing else. So the generated code
is what it would have been.
"""

from __future__ import annotations

import hashlib
import os
import sys
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple


class Pxd(NamedTuple):
    """A file, and all else that its tree follows from."""

    path: str
    description: str
    module: str
    language_level: int | None
    futures: str
    digest: str  # of its text and of the settings that the parser reads


_trees: dict[Pxd, Any] = {}
met: list[Pxd] = []  # by this process


def wrap(main: Any) -> None:
    parse = main.Context.parse

    def parse_or_take(context: Any, source: Any, scope: Any, pxd: bool, **named: Any) -> Any:
        if pxd and getattr(source, "filename", "").startswith(sys.prefix + os.sep):
            met.append(this := _identify(context, source, named["full_module_name"]))
            if this in _trees:
                scope.cpp = context.cpp
                return _trees.pop(this)
        return parse(context, source, scope, pxd, **named)

    main.Context.parse = parse_or_take


def parse_ahead(pxd: Pxd, options: Any) -> None:
    from Cython.Compiler import Errors, Future, Main

    if pxd in _trees:
        return
    context, scope = Main.Context.from_options(options), SimpleNamespace(included_files=[])
    context.language_level = pxd.language_level
    context.future_directives = {getattr(Future, name) for name in pxd.futures.split()}
    source = Main.FileSourceDescriptor(pxd.path, pxd.description)
    Errors.init_thread()
    with suppress(Errors.CompileError, OSError):
        before = _identify(context, source, pxd.module)
        tree = context.parse(source, scope, pxd=True, full_module_name=pxd.module)
        if pxd == before == _identify(context, source, pxd.module) and not scope.included_files:
            _trees[pxd] = tree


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
