"""Stepping in just before a build backend packs a member of its wheel with zipfile."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any

from .import_hooks import after_import

Listener = Callable[[Any, FrameType], None]  # gets the member's ZipInfo, and the caller of `open`

_listeners: list[Listener] = []


def before_each_member(listener: Listener) -> None:
    """Listeners are called in the order in which they came."""
    if not _listeners:
        after_import("zipfile", _hook_zipfile)
    _listeners.append(listener)


def store_uncompressed(info: Any, caller: FrameType) -> None:
    """For --dev. Each edit would else deflate a module once, and inflate it three times."""
    info.compress_type = sys.modules["zipfile"].ZIP_STORED


def _hook_zipfile() -> None:
    zip_file = sys.modules["zipfile"].ZipFile
    open_member = zip_file.open

    @wraps(open_member)
    def hooked_open(archive: Any, name: Any, mode: str = "r", *more: Any, **named: Any) -> Any:
        if mode == "w" and str(archive.filename).endswith(".whl") and not isinstance(name, str):
            for listener in _listeners:
                listener(name, sys._getframe(1))
        return open_member(archive, name, mode, *more, **named)

    zip_file.open = hooked_open
