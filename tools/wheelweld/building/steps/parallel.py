"""Turning on setuptools' parallel mode, where that cannot change the result."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import settings, tracing
from .imports import after_import


def attach() -> None:
    if sys.platform != "win32":  # where no tokens would hold the builds to one budget
        after_import("setuptools.command.build_ext", _wrap)


def _wrap(module: Any) -> None:
    build_extensions = module.build_ext.build_extensions

    def build_side_by_side(command: Any) -> None:
        # A subclass may rely on the order of its extensions.
        unchanged = type(command) is module.build_ext and command.parallel is None
        if unchanged and _are_independent(command.extensions):
            command.parallel = len(settings.current().tokens)
        if any(extension.optional for extension in command.extensions):
            tracing.touch(".")  # only the back end knows what a failed step then means
        build_extensions(command)

    module.build_ext.build_extensions = build_side_by_side


def _are_independent(extensions: list[Any]) -> bool:
    sources = [os.path.splitext(os.path.normpath(s)) for e in extensions for s in e.sources]
    return (
        # Two extensions would compile a shared source into one file, each with its own macros.
        len({stem for stem, _ in sources}) == len(sources)
        # Cython is not thread-safe.
        and not any(suffix in (".pyx", ".py") for _, suffix in sources)
        # One may link to another.
        and not any(type(e).__name__ == "Library" or e.extra_objects for e in extensions)
        and not any("build" in os.fspath(folder) for e in extensions for folder in e.library_dirs)
    )
