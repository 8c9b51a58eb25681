"""Leading a debugger to the files that a build made, which the checkout does not have."""

from __future__ import annotations

import json
import os

from . import settings
from .commands import HEADERS, Command


def flags_for_made_files(command: Command) -> list[str]:
    """They undo, for these files, the flag that puts the checkout in the place of the copy."""
    if not (listing := settings.current().copied_files):
        return []
    with open(listing, encoding="utf-8") as stream:
        copy, copied = json.load(stream)
    headers = (
        os.path.join(folder, name)
        for folder, _, names in os.walk(copy)
        for name in names
        if name.endswith(HEADERS)
    )
    files = {*headers, *map(os.path.abspath, command.sources)}.difference(copied)
    return [
        f"-fdebug-prefix-map={spelling}={path}"
        for path in sorted(file for file in files if file.startswith(copy + os.sep))
        for spelling in (path, os.path.relpath(path), os.path.join(".", os.path.relpath(path)))
    ]
