"""Logging the files that setuptools copies by its own means, and having it compile in parallel."""

from __future__ import annotations

import os
import sys

from . import adapters, journal, settings
from .library_hooks import logged_copy


def attach() -> None:
    adapters.hook_copying(logged_copy)
    if sys.platform != "win32":  # where no job slots would hold the builds to one budget
        adapters.hook_build_extensions(_before_building_extensions)


def _before_building_extensions(command: adapters.BuildExtCommand) -> None:
    # A subclass may rely on the order of its extensions.
    if not command.is_customised and _are_independent(command):
        command.run_jobs(len(settings.current().job_slots))
    if any(extension.optional for extension in command.extensions):
        # Only the backend knows what a failure means.
        journal.log(journal.USED_BY_BACKEND, os.getcwd())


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
