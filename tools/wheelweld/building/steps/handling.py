"""Noting what the back end does with the files of its own copy, between the steps.

A file that it only copied, packed, or had Cython scan for cimports cannot have swayed it further.
Anything else that is done to a file is a touch, and an edit of that file needs the back end.
"""

from __future__ import annotations

import os
from typing import Any

from . import notes, tracing
from .dependencies import absolute
from .imports import after_import
from .store import digest_of


def attach() -> None:
    after_import("Cython.Build.Dependencies", _wrap_scanning)
    for name in ("distutils.file_util", "setuptools._distutils.file_util"):
        after_import(name, _wrap_copying)
    for name in ("wheel.wheelfile", "setuptools._vendor.wheel.wheelfile"):
        after_import(name, _wrap_packing)


def _wrap_scanning(module: Any) -> None:
    scan = module.parse_dependencies

    def parse_dependencies(path: str) -> Any:
        with tracing.untouching():
            *names, distutils = found = scan(path)
        _note(notes.SCANNED, path, digest_of([names, distutils.values]))
        return found

    module.parse_dependencies = parse_dependencies


def _wrap_copying(module: Any) -> None:
    copy = module.copy_file

    def copy_file(src: Any, dst: Any, *arguments: Any, **options: Any) -> Any:
        with tracing.untouching():
            target, was_copied = copy(src, dst, *arguments, **options)
        if was_copied:
            _note(notes.COPIED, src, _plain(target))
        return target, was_copied

    module.copy_file = copy_file


def _wrap_packing(module: Any) -> None:
    write = module.WheelFile.write

    def write_file(
        wheel: Any, filename: Any, arcname: Any = None, *others: Any, **more: Any
    ) -> None:
        if others or more or not arcname or wheel.compresslevel is not None:
            write(wheel, filename, arcname, *others, **more)
            return
        with tracing.untouching():
            write(wheel, filename, arcname)
        _note(notes.PACKED, filename, arcname, wheel.compression)

    module.WheelFile.write = write_file


def _note(kind: str, path: Any, *details: object) -> None:
    with tracing.suspended():
        notes.note(kind, _plain(path), *details)


def _plain(path: Any) -> str:
    return os.path.normpath(absolute(os.fsdecode(path)))
