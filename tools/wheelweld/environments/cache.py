"""The cache folder that all of a user's checkouts share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wheelweld.files import remove_tree, write_text

# A release that lays the cache out anew raises this, and so starts in a folder of its own.
_FORMAT = 1


def cache_home() -> Path:
    if chosen := os.environ.get("WHEELWELD_CACHE_DIR"):
        return Path(chosen).resolve()
    from platformdirs import user_cache_path

    return user_cache_path("wheelweld", appauthor=False, opinion=False).resolve()


def cache_folder(kind: str) -> Path:
    """The folder for one kind of entry. Each entry is a folder directly in it."""
    return cache_home() / f"v{_FORMAT}" / kind


@contextmanager
def locked(entry: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until no other thread or process is using `entry`."""
    if not entry.parent.exists():
        # Backup tools pass over a folder with this file, and so does our own source listing.
        write_text(entry.parent / "CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n")
    lock = FileLock(entry.with_name(f"{entry.name}.lock"))
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        on_wait()
        held = lock.acquire()
    with held:
        yield


def made_once(entry: Path, make: Callable[[Path], None]) -> Path:
    """`entry`, which `make` fills under another name so that it appears whole or not at all."""
    if not entry.is_dir():
        with locked(entry):
            if not entry.is_dir():
                draft = entry.with_name(f"{entry.name}.part")
                remove_tree(draft)
                draft.mkdir()
                try:
                    make(draft)
                    draft.rename(entry)
                finally:
                    remove_tree(draft)
    return entry


def cache_entries(kind: str) -> list[Path]:
    """The entries of every cache format, which is how those of older releases get freed."""
    return sorted(path for path in cache_home().glob(f"v[0-9]*/{kind}/*") if path.is_dir())


def remove_entry(entry: Path) -> int:
    """Remove `entry` once nothing is using it, and return the bytes that it took."""
    with locked(entry.with_name(entry.name.removesuffix(".part"))):
        size = sum(
            os.lstat(os.path.join(folder, name)).st_size
            for folder, _, names in os.walk(entry)
            for name in names
        )
        # Renamed first, so that an interrupted removal leaves nothing that looks whole.
        doomed = entry if entry.suffix == ".part" else entry.with_name(f"{entry.name}.part")
        if doomed != entry and entry.exists():
            remove_tree(doomed)
            entry.rename(doomed)
        remove_tree(doomed)
    return size
