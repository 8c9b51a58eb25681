"""Logging the files that a build copies or packs with the standard library, whatever its backend.

A file that was only copied or packed cannot have swayed the backend further. Anything else that is
done to a file is a use, and an edit of that file needs the backend.
"""

from __future__ import annotations

import io
import os
import shutil
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any

from . import journal, packing, settings
from .observation import unobserved
from .observer import client
from .observer.client import real_path
from .store.inputs import file_state

# From the function that has opened the file, through its `writestr` and zipfile's own.
_MOST_FRAMES = 4


def attach() -> None:
    copyfile = shutil.copyfile

    @wraps(copyfile)
    def logged_copyfile(src: Any, dst: Any, **options: Any) -> Any:
        return logged_copy(src, lambda: copyfile(src, dst, **options))

    shutil.copyfile = logged_copyfile
    # What they give the copy counts once something looks at the copy.
    shutil.copystat, shutil.copymode = _explained(shutil.copystat), _explained(shutil.copymode)
    packing.before_each_member(_log_packing)


def logged_copy(source: Any, copy: Callable[[], Any]) -> Any:
    """`copy` returns the new file, or None if it made none."""
    if client.is_ignored():
        return copy()
    with client.explained():
        target = copy()
    if target and (files := [real_path(source), real_path(target)])[0] != files[1]:
        journal.log(journal.COPIED, *files)
    return target


def _explained(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def explained(*arguments: Any, **options: Any) -> Any:
        with client.explained():
            return function(*arguments, **options)

    return explained


def _log_packing(info: Any, caller: FrameType) -> None:
    """It counts only if the member turns out to have the file's digest."""
    if client.is_ignored() or not (opened := _file_open_in(caller)):
        return
    client.runs_a_step()
    path = real_path(opened)
    level = getattr(info, "_compresslevel", None)
    digest = file_state(path, unobserved(path)).digest
    journal.log(journal.PACKED, path, digest, info.filename, info.compress_type, level)


def _file_open_in(frame: FrameType | None) -> str | None:
    """The one that the nearest caller has opened. The package's own code might do more with it."""
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        if os.path.abspath(frame.f_code.co_filename).startswith(settings.current().copy):
            break
        for value in frame.f_locals.values():
            if type(value) is io.BufferedReader and not isinstance(value.name, int):
                return os.fsdecode(value.name)
        frame = frame.f_back
    return None
