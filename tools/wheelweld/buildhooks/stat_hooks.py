"""Saying which calls of `stat` cannot carry a file's size or date into the wheel.

The observer takes any other look at a file for a touch, and an edit of it then needs the backend.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import adapters
from .store.inputs import absolute
from .syscalls import EXPLAINED_FD

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_HOOKS = os.path.dirname(__file__) + os.sep
# Functions of the standard library that tell only whether a file is there, and of what kind.
_PREDICATES = {
    *("exists", "lexists", "isfile", "isdir", "islink", "is_file", "is_dir", "is_symlink"),
    *("realpath", "_joinrealpath", "resolve", "samefile"),
}


def attach() -> None:
    for name in ("stat", "lstat"):
        setattr(os, name, _Stat(getattr(os, name)))


class _Stat:
    """An object, because a function would become a method in the classes that keep `os.stat`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if function in functions:
                functions.add(self)

    def __call__(self, path: Any, **options: Any) -> Any:
        if options.get("dir_fd") is not None:
            return self._function(path, **options)
        name = os.fspath(path) if isinstance(path, os.PathLike) else path
        if not (isinstance(name, str) and name and _is_explained(sys._getframe(1))):
            return self._function(path, **options)
        try:
            return self._function(absolute(name), **{**options, "dir_fd": EXPLAINED_FD})
        except OSError as error:
            error.filename = name
            raise

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def _is_explained(frame: FrameType | None) -> bool:
    """Whether it is a predicate's call, or one within a stock command of setuptools or Cython."""
    entry = ""  # the function of theirs that the nearest other code called
    while frame:
        file, function = frame.f_code.co_filename, frame.f_code.co_name
        if adapters.is_their_file(file):
            entry = function
        elif _is_standard(file):
            if function in _PREDICATES and not entry:
                return True
        elif not file.startswith(_HOOKS):
            break
        frame = frame.f_back
    return entry in adapters.STOCK_ENTRY_POINTS


def _is_standard(file: str) -> bool:
    in_library = file.startswith(_STANDARD_LIBRARY) and "site-packages" not in file
    return in_library or file.startswith("<frozen")
