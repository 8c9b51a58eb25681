"""The cache folder that all of a user's checkouts share.

An entry is a folder directly in `cache_folder(kind)`. Whoever uses one goes through `locked`,
`made_once` or `mark_used`. That dates the folder, and keeps the entry from being removed until the
command ends.
"""

import base64
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, get_args

from wheelweld import memos
from wheelweld.environments.checksums import Checksums, confirm, scan
from wheelweld.errors import WheelweldError
from wheelweld.files import remove_tree, write_text

# A release that lays the cache out anew raises this, and so starts in a folder of its own.
_FORMAT = 2
# The cache folder may be shared with other programs, so only these are ever written to.
Kind = Literal[
    "binaries",
    "builds",
    "commands",
    "floors",
    "packages",
    "releases",
    "temporary",
    "testbeds",
    "toolkits",
    "wheels",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
# Backup tools pass over a folder with this file, and so does our own source listing.
_TAG, _TAG_TEXT = "CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n"
_DRAFT = ".part"
_LEASES = "wheelweld-*.lease"


def cache_home() -> Path:
    if chosen := os.environ.get("WHEELWELD_CACHE_DIR"):
        return Path(chosen).resolve()
    from platformdirs import user_cache_path

    return user_cache_path("wheelweld", appauthor=False, opinion=False).resolve()


def format_folder() -> Path:
    return cache_home() / f"v{_FORMAT}"


def cache_folder(kind: Kind) -> Path:
    """It exists, and only its owner can enter it."""
    folder = format_folder() / kind
    if not folder.is_dir():
        # One of these that is there already may be shared, and keeps its permissions.
        for level in (folder.parents[1], folder.parent, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.name != "nt" and folder.stat().st_mode & 0o077:
        try:
            folder.chmod(0o700)
        except PermissionError as error:
            raise WheelweldError(
                "other users can read this folder of the cache, and you cannot change that",
                fix="set WHEELWELD_CACHE_DIR to a folder of your own",
                file=folder,
            ) from error
    return folder


def entry_name(name: str, *, windows: bool = os.name == "nt") -> str:
    """For an entry that a compiler reads from. MSVC stops at paths of 260 characters."""
    if not windows:
        return name
    return base64.b32encode(hashlib.sha256(name.encode()).digest()[:5]).decode().lower()


def cache_kinds() -> list[str]:
    """Ours, and any others that wheelweld has tagged in the folder of another cache format."""
    tags = cache_home().glob(f"v[0-9]*/*/{_TAG}")
    return [*KINDS, *sorted({tag.parent.name for tag in tags if _is_tagged(tag.parent)} - {*KINDS})]


def cache_entries(kind: str) -> list[Path]:
    """Those of every cache format, with their drafts. Each was made under a lock, which stays."""
    found = []
    for version in cache_home().glob("v*"):
        if version.name[1:].isdecimal():
            with suppress(OSError), os.scandir(version / kind) as listing:
                is_folder = {item.name: item.is_dir(follow_symlinks=False) for item in listing}
                for name in filter(is_folder.get, is_folder):
                    if f"{name.removesuffix(_DRAFT)}.lock" in is_folder:
                        found.append(version / kind / name)
    return sorted(found)


def sidecar(entry: Path, suffix: Literal["lock", "checksums", "size"]) -> Path:
    """A file beside `entry`. An entry and its draft share them."""
    return entry.with_name(f"{entry.name.removesuffix(_DRAFT)}.{suffix}")


# Using an entry


@contextmanager
def locked(entry: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Use `entry`, once no other thread or process has it locked."""
    mark_used(entry)
    with ExitStack() as stack:
        if not stack.enter_context(try_lock(entry, timeout=1)):
            on_wait()
            stack.enter_context(try_lock(entry, timeout=-1))
        stack.callback(touch, entry)
        yield


@contextmanager
def try_lock(entry: Path, timeout: float = 0) -> Iterator[bool]:
    """Whether the lock was free in time. If so, it is held until the block ends."""
    from filelock import FileLock, Timeout  # slow to import

    lock = FileLock(sidecar(entry, "lock"))
    try:
        lock.acquire(timeout=timeout)
    except Timeout:
        is_held = False
    else:
        is_held = True
    try:
        yield is_held
    finally:
        if is_held:
            lock.release()
            with suppress(OSError):  # it marks the entry as ours, and filelock may have removed it
                sidecar(entry, "lock").touch()


def made_once(entry: Path, make: Callable[[Path], None]) -> Path:
    """`entry`, with the files that `make` put in it. If one is damaged or lost, it is made anew.

    `make` fills a folder of another name, so that the entry appears whole or not at all.
    """
    with locked(entry):
        if entry.is_dir() and entry in _trusted:
            return entry
        if not (entry.is_dir() and (entry in _verified or _is_whole(entry))):
            _remove_abandoned_drafts(entry.parent)
            draft = entry.with_name(entry.name + _DRAFT)
            remove_tree(draft)
            draft.mkdir()
            try:
                make(draft)
                remove_tree(entry)
                memos.save(sidecar(entry, "checksums"), scan(draft, Checksums())._asdict())
                draft.rename(entry)
            finally:
                remove_tree(draft)
        _verified.add(entry)
    return entry


def is_still_whole(entry: Path) -> bool:
    """Look at an entry that `made_once` has given on trust. Any other folder passes."""
    if entry not in _trusted:
        return True
    with locked(entry):
        return _is_whole(entry)


def end_trust() -> None:
    """From now on, `made_once` looks at the entries that `release` had it trust."""
    _trusted.clear()


def mark_used(entry: Path) -> None:
    """Keep `entry`, which need not exist yet, from being removed until `release`."""
    with _leasing:
        folder, lease = entry.parent, _leases.get(entry.parent)
        if lease is None or not lease.is_whole():
            if not _is_tagged(folder):
                write_text(folder / _TAG, _TAG_TEXT)
            _leases[folder] = _Lease(folder)
            if lease:  # its file was damaged or deleted under a running command
                lease.close()
                for name in lease.names:
                    _leases[folder].add(name)
        _leases[folder].add(entry.name)
    touch(entry)


def touch(entry: Path) -> None:
    """An entry's date is that of its last use."""
    with suppress(OSError):
        os.utime(entry)


def _is_whole(entry: Path) -> bool:
    known = memos.load(sidecar(entry, "checksums"), _decode_checksums)
    if known is None or (found := confirm(entry, known, may_be_added_to=True)) is None:
        return False
    if found != known:
        memos.save(sidecar(entry, "checksums"), found._asdict())
    return True


def _decode_checksums(saved: Any) -> Checksums:
    return Checksums(**saved)


def _is_tagged(folder: Path) -> bool:
    try:
        return (folder / _TAG).read_bytes() == _TAG_TEXT.encode()
    except OSError:
        return False


# Which entries running commands use


class _Lease:
    """A file that names the entries of one folder that this process uses, while it is open."""

    def __init__(self, folder: Path) -> None:
        self.names: set[str] = set()
        self._written = b""
        while True:
            self.file = folder / _LEASES.replace("*", os.urandom(8).hex())
            self._stream = self.file.open("xb", buffering=0)
            _hold(self._stream.fileno())
            if self.file.exists():  # or another process took it for abandoned in between
                break
            self._stream.close()

    def add(self, name: str) -> None:
        if name not in self.names:
            self.names.add(name)
            line = os.fsencode(name) + b"\n"
            self._stream.write(line)
            self._written += line

    def is_whole(self) -> bool:
        try:
            return self.file.read_bytes() == self._written
        except OSError:
            return False

    def close(self) -> None:
        self._stream.close()
        with suppress(OSError):
            self.file.unlink()

    def keep_across_exec(self) -> None:
        _keep_across_exec(self._stream.fileno())


if sys.platform == "win32":  # where a file that is open cannot be deleted, and there is no exec

    def _hold(descriptor: int) -> None:
        pass

    def _remove_unless_held(file: Path) -> None:
        file.unlink()

    def _keep_across_exec(descriptor: int) -> None:
        pass

else:
    import fcntl

    def _hold(descriptor: int) -> None:
        with suppress(OSError):  # a file system without locks, where every lease counts as held
            fcntl.flock(descriptor, fcntl.LOCK_EX)

    def _remove_unless_held(file: Path) -> None:
        with file.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            file.unlink()

    def _keep_across_exec(descriptor: int) -> None:
        fcntl.fcntl(descriptor, fcntl.F_DUPFD, 100)  # above those that shell scripts redirect


_leases: dict[Path, _Lease] = {}  # by folder
_leasing = threading.Lock()
_verified: set[Path] = set()  # the entries of `made_once` whose files need no second look
_trusted: set[Path] = set()  # those that were last looked at before a `release`


def used_by_this_process() -> set[Path]:
    return {folder / name for folder, lease in _leases.items() for name in lease.names}


def entries_in_use(folder: Path) -> set[Path]:
    """Those of `folder` that any running command uses."""
    found = set()
    for file in folder.glob(_LEASES):
        with suppress(OSError):
            _remove_unless_held(file)
        with suppress(OSError):
            for name in os.fsdecode(file.read_bytes()).splitlines():
                found |= {folder / name, folder / (name + _DRAFT)}
    return found


def release(*, but: Collection[Kind] = (), trusting: Collection[Path] = ()) -> None:
    """This process has finished with its entries, except for those of the kinds `but`.

    `made_once` will look at each again, unless it is in `trusting`.
    """
    with _leasing:
        for folder in [folder for folder in _leases if folder.name not in but]:
            _leases.pop(folder).close()
    _trusted.update(_verified)
    _trusted.intersection_update(trusting)
    _verified.clear()


def keep_across_exec() -> None:
    """Let the program that replaces this process go on using its entries."""
    for lease in _leases.values():
        lease.keep_across_exec()


# Removing an entry


def remove_entry(entry: Path) -> bool:
    """Remove `entry` unless a running command uses it. Returns whether it is gone."""
    # Users take the lease before the lock, so none can start between this look and the removal.
    with try_lock(entry) as is_held:
        if not is_held or entry in entries_in_use(entry.parent):
            return False
        # Renamed first, so that an interrupted removal leaves nothing that looks whole.
        draft = entry.with_name(entry.name.removesuffix(_DRAFT) + _DRAFT)
        if draft != entry:
            remove_tree(draft)
            with suppress(FileNotFoundError):
                entry.rename(draft)
            sidecar(entry, "checksums").unlink(missing_ok=True)
        remove_tree(draft)
        sidecar(entry, "size").unlink(missing_ok=True)
    return True


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(f"*{_DRAFT}"):
        if sidecar(draft, "lock").is_file():
            with suppress(OSError), try_lock(draft) as is_held:
                if is_held:
                    remove_tree(draft)
