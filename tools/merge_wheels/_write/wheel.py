"""Writing a wheel, whole or not at all."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from merge_wheels._errors import MergeError
from merge_wheels._formats.names import WheelName
from merge_wheels._read.archive import Archive, Member
from merge_wheels._read.verification import digest_text
from merge_wheels._write.archive import ZipWriter

Content = Member | bytes

_DRAFT = ".merge-{}.part"
_ABANDONED_AFTER = 600  # seconds
# Smaller generated files are stored as they are, so that most wheels do not depend on the zlib.
_LARGEST_STORED_STUB, _LARGEST_STORED = 2**13, 2**17
_SHORT_RECORD = 10_000  # lines; a longer one is made twice, which keeps it out of memory


class Script(bytes):
    """Generated contents that get the executable bit."""


def write_wheel(
    folder: Path, name: WheelName, files: Mapping[str, Content], sources: Iterable[Archive]
) -> Path:
    """Write `files` and a RECORD of them. Closes `sources`, which the result may replace."""
    target = folder / str(name)
    draft = folder / _DRAFT.format(os.urandom(8).hex())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(folder)
        try:
            with draft.open("xb", buffering=2**16) as file:
                _write_members(ZipWriter(file), f"{name.stem}.dist-info/", files)
            for source in sources:
                with source:
                    source.check_unchanged()
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise MergeError(f"{target}: cannot be written ({error.strerror})") from None
    return target


def _remove_abandoned_drafts(folder: Path) -> None:
    """Those of a merge that was killed. No living one goes so long without a write."""
    for draft in folder.glob(_DRAFT.format("*")):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                draft.unlink()


def _write_members(writer: ZipWriter, dist_info: str, files: Mapping[str, Content]) -> None:
    # The metadata goes last, where installers look for it with a range request.
    names = sorted(files)
    names.sort(key=lambda name: name.startswith(dist_info))

    def record() -> Iterator[bytes]:
        for name in names:
            content = files[name]
            if isinstance(content, bytes):
                yield _record_line(name, digest_text(hashlib.sha256(content)), len(content))
            else:
                yield _record_line(name, content.digest, content.size)
        yield _record_line(f"{dist_info}RECORD")

    for name in names:
        content = files[name]
        if isinstance(content, bytes):
            is_stub = name.endswith(".py") and not name.startswith("_wheelweld_")
            is_large = len(content) > (_LARGEST_STORED_STUB if is_stub else _LARGEST_STORED)
            add = writer.deflate if is_large else writer.store
            add(name, content, executable=isinstance(content, Script))
        else:
            writer.copy(name, content)
    if len(names) <= _SHORT_RECORD:
        writer.store(f"{dist_info}RECORD", b"".join(record()), executable=False)
    else:
        writer.store_parts(f"{dist_info}RECORD", record)
    writer.finish()


def _record_line(name: str, digest: str = "", size: int | str = "") -> bytes:
    if "," in name or '"' in name:
        name = '"' + name.replace('"', '""') + '"'
    return f"{name},{digest},{size}\n".encode()
