"""Stepping in just before a build backend packs a member of its wheel with zipfile."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any

from . import settings
from .import_hooks import after_import
from .old_output import LIBRARY

_QUICKEST = 1

Listener = Callable[[Any, FrameType], None]  # gets the member's ZipInfo, and the caller of `open`

_listeners: list[Listener] = []


def before_each_member(listener: Listener) -> None:
    """Listeners are called in the order in which they came."""
    if not _listeners:
        after_import("zipfile", _hook_zipfile)
    _listeners.append(listener)


def compress_for_dev(info: Any, caller: FrameType) -> None:
    """An edit deflates and inflates the library that it changes, and copies all other members.

    So compressing a library pays only where it is one of many.
    """
    if LIBRARY.fullmatch(info.filename) and not settings.current().has_many_modules:
        info.compress_type = sys.modules["zipfile"].ZIP_STORED
    else:
        info._compresslevel = _QUICKEST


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
