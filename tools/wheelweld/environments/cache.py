"""The cache folder that all of a user's checkouts share."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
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
    lock = FileLock(_lock_of(entry))
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        on_wait()
        held = lock.acquire()
    try:
        with held:
            yield
    finally:
        with suppress(OSError):
            _lock_of(entry).touch()  # it marks the entry as ours, and filelock may have removed it


@contextmanager
def unused(entry: Path) -> Iterator[bool]:
    """Whether nothing is using `entry`. If so, nothing can until the block ends."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(_lock_of(entry), timeout=0))
        except (Timeout, OSError):
            yield False
        else:
            yield True


def made_once(entry: Path, make: Callable[[Path], None]) -> Path:
    """`entry`, which `make` fills under another name so that it appears whole or not at all."""
    if not entry.is_dir():
        _remove_abandoned_drafts(entry.parent)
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
    formats = (folder for folder in cache_home().glob("v*") if folder.name[1:].isdecimal())
    return sorted(path for folder in formats for path in folder.glob(f"{kind}/*") if _is_ours(path))


def remove_entry(entry: Path) -> int:
    """Remove `entry` once nothing is using it, and return the bytes that it took."""
    with locked(entry):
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


def _lock_of(entry: Path) -> Path:
    """An entry and its draft have one lock."""
    return entry.with_name(f"{entry.name.removesuffix('.part')}.lock")


def _is_ours(entry: Path) -> bool:
    """The cache folder may be shared. Each of our entries was made under a lock, which stays."""
    # On Windows, release 0.1 kept no locks. There the tag says that it made the folder.
    marks = [_lock_of(entry), *[entry.with_name("CACHEDIR.TAG")] * (os.name == "nt")]
    return entry.is_dir() and not entry.is_symlink() and any(map(Path.is_file, marks))


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in filter(_is_ours, folder.glob("*.part")):
        with suppress(OSError), unused(draft) as free:
            if free:
                remove_tree(draft)
