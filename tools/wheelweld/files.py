"""Writing files so that nobody ever sees half of one."""

import hashlib
import os
import shutil
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

# Hold it to look at thousands of files. Two threads that do so pass the GIL back at each call,
# and take longer side by side than one after the other.
MANY_FILES = threading.Lock()

_DRAFT = ".wheelweld-{}.part"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to. It becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(target.parent)
    draft = target.with_name(_DRAFT.format(os.urandom(8).hex()))
    try:
        with _in_use(draft):
            yield draft
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@cache
def _remove_abandoned_drafts(folder: Path) -> None:
    """Those that a killed run left. Once for each folder is enough."""
    for draft in folder.glob(_DRAFT.format("*")):
        with suppress(OSError):
            if _is_abandoned(draft):
                draft.unlink()


if sys.platform == "win32":  # where a file that is held open cannot be renamed

    def _in_use(draft: Path) -> AbstractContextManager[None]:
        return nullcontext()

    def _is_abandoned(draft: Path) -> bool:
        return time.time() - draft.stat().st_mtime > 3600

else:
    import fcntl

    @contextmanager
    def _in_use(draft: Path) -> Iterator[None]:
        with draft.open("xb") as stream:
            with suppress(OSError):  # a file system without locks, where no draft is removed
                fcntl.flock(stream, fcntl.LOCK_EX)
            yield

    def _is_abandoned(draft: Path) -> bool:
        with draft.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)  # raises while its writer lives
        return True


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def copy_into(source: Path, folder: Path) -> Path:
    with replacing(folder / source.name) as draft:
        shutil.copyfile(source, draft)
    return folder / source.name


def move_into(source: Path, folder: Path) -> Path:
    """`source` may stay, where it has other names or lies on another file system."""
    with suppress(OSError):
        if source.stat().st_nlink == 1 and os.name != "nt":  # where it would keep its old rights
            return source.replace(folder / source.name)
    return copy_into(source, folder)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def remove_tree(folder: Path) -> None:
    """Remove `folder` if it is there, read-only contents too."""
    if not folder.exists():
        return
    try:
        shutil.rmtree(folder)
    except PermissionError:
        for path in folder.rglob("*"):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)
