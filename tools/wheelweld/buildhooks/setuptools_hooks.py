"""Logging what setuptools does with the files of the copy, and having it compile in parallel.

A file that was only copied or packed cannot have swayed the backend further. Anything else that is
done to a file is a touch, and an edit of that file needs the backend.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from . import adapters, journal, settings
from .observer import client
from .observer.client import real_path


def attach() -> None:
    adapters.hook_copying(_log_copy)
    adapters.hook_packing(_log_packing)
    if sys.platform != "win32":  # where no job slots would hold the builds to one budget
        adapters.hook_build_extensions(_before_building_extensions)


def _log_copy(source: Any, copy: Callable[[], Any]) -> None:
    with client.explained():
        target = copy()
    if target:
        journal.log(journal.COPIED, real_path(source), real_path(target))


def _log_packing(file: Any, member: str, compression: int, pack: Callable[[], None]) -> None:
    with client.explained():
        pack()
    journal.log(journal.PACKED, real_path(file), member, compression)


def _before_building_extensions(command: adapters.BuildExtCommand) -> None:
    # A subclass may rely on the order of its extensions.
    if not command.is_customised and _are_independent(command):
        command.run_jobs(len(settings.current().job_slots))
    if any(extension.optional for extension in command.extensions):
        journal.log(
            journal.USED_BY_BACKEND, os.getcwd()
        )  # only the backend knows what a failure means


def _are_independent(command: adapters.BuildExtCommand) -> bool:
    extensions = command.extensions
    sources = [os.path.splitext(os.path.normpath(s)) for e in extensions for s in e.sources]
    return (
        # Two extensions would compile a shared source into one file, each with its own macros.
        len({stem for stem, _ in sources}) == len(sources)
        # Cython is not thread-safe.
        and not any(suffix in (".pyx", ".py") for _, suffix in sources)
        # One may link to another.
        and not command.builds_a_library
        and not any(extension.extra_objects for extension in extensions)
        and not any("build" in os.fspath(folder) for e in extensions for folder in e.library_dirs)
    )
