"""Temporary folders. Those of a run that was killed are removed by the next run."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from wheelweld.files import remove_tree

# Short, since Windows limits the length of a path.
_PREFIX = "weld-"
_DIGITS = 8


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder. The lock beside it tells other runs that this one is alive."""
    parent = Path(tempfile.gettempdir()).resolve()
    _remove_abandoned_once(parent)
    folder = parent / f"{_PREFIX}{os.urandom(_DIGITS // 2).hex()}"
    with FileLock(_lock_of(folder)):
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            with suppress(OSError):  # a program may still have a file open: a later run tries again
                remove_tree(folder)
    _forget(folder)


def is_abandoned(folder: Path) -> bool:
    """Whether the run that had `folder` is over."""
    try:
        if _lock_of(folder).exists():
            with FileLock(_lock_of(folder), timeout=0):
                pass
    except (Timeout, OSError):  # it is alive, or another user's
        return False
    return True


def remove_abandoned(parent: Path | None = None) -> None:
    pattern = f"{_PREFIX}{'[0-9a-f]' * _DIGITS}.wheelweld"
    for lock in (parent or Path(tempfile.gettempdir())).glob(pattern):
        folder = lock.with_suffix("")
        with suppress(Timeout, OSError):
            with FileLock(lock, timeout=0):
                remove_tree(folder)
            _forget(folder)


_remove_abandoned_once = cache(remove_abandoned)


def _lock_of(folder: Path) -> Path:
    return folder.with_suffix(".wheelweld")


def _forget(folder: Path) -> None:
    with suppress(OSError):
        if folder.exists():
            _lock_of(folder).touch()  # Windows deletes a lock's file when it is released
        else:
            _lock_of(folder).unlink()
