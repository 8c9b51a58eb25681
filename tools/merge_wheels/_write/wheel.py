"""Writing a wheel, whole or not at all."""

import io
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from merge_wheels._errors import MergeError
from merge_wheels._formats.names import WheelName
from merge_wheels._read.archive import Archive, Member
from merge_wheels._write.archive import ZipWriter, chunks_of

_DRAFT = ".merge-{}.part"
_ABANDONED_AFTER = 600  # seconds
# Smaller generated files are stored as they are, as deflate's output varies with the zlib.
_LARGEST_STORED_STUB, _LARGEST_STORED = 2**13, 2**17
_MOST_IN_MEMORY = 10_000  # members


class Generated(Protocol):
    """A file that is made only as it is written, so that few are in memory at a time."""

    @property
    def executable(self) -> bool: ...

    def parts(self) -> Iterable[bytes]: ...


Content = Member | bytes | Generated


def write_wheel(
    folder: Path, name: WheelName, files: Mapping[str, Content], sources: Iterable[Archive]
) -> Path:
    """Write `files` and a RECORD of them. Closes `sources`, which the result may replace."""
    return write_wheels(folder, {name: files}, sources)[0]


def write_wheels(
    folder: Path, wheels: Mapping[WheelName, Mapping[str, Content]], sources: Iterable[Archive]
) -> list[Path]:
    """The same for several. None appears until all have been written."""
    drafts = {name: folder / _DRAFT.format(os.urandom(8).hex()) for name in wheels}
    targets = [folder / str(name) for name in wheels]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(folder)
        try:
            for name, draft in drafts.items():
                with draft.open("xb", buffering=2**16) as file:
                    _write_members(file, f"{name.stem}.dist-info/", wheels[name])
            for source in dict.fromkeys(sources):
                with source:
                    source.check_unchanged()
            for draft, target in zip(drafts.values(), targets, strict=True):
                draft.replace(target)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise MergeError(f"{targets[0]}: cannot be written ({error.strerror})") from None
    return targets


def _remove_abandoned_drafts(folder: Path) -> None:
    """Those of a merge that was killed. No living one goes so long without a write."""
    for draft in folder.glob(_DRAFT.format("*")):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                draft.unlink()


def _write_members(file: BinaryIO, dist_info: str, files: Mapping[str, Content]) -> None:
    # The metadata goes last, where installers look for it with a range request.
    names = sorted(files)
    names.sort(key=lambda name: name.startswith(dist_info))
    with _buffer_for(files) as record, _buffer_for(files) as directory:
        writer = ZipWriter(file, directory)
        for name in names:
            record.write(_record_line(name, *_write_member(writer, name, files[name])))
        record.write(_record_line(f"{dist_info}RECORD"))
        writer.store(f"{dist_info}RECORD", lambda: chunks_of(record))
        writer.finish()


def _write_member(writer: ZipWriter, name: str, content: Content) -> tuple[str, int]:
    """Returns its digest and size."""
    if isinstance(content, Member):
        writer.copy(name, content)
        return content.digest, content.size
    is_stub = name.endswith(".py") and not name.startswith("_wheelweld_")
    limit = _LARGEST_STORED_STUB if is_stub else _LARGEST_STORED
    if isinstance(content, bytes):
        return writer.write(name, [content], deflate_above=limit, executable=False)
    return writer.write(name, content.parts(), deflate_above=limit, executable=content.executable)


def _buffer_for(files: Mapping[str, Content]) -> BinaryIO:
    """Room for a line about each file."""
    if len(files) <= _MOST_IN_MEMORY:
        return io.BytesIO()
    from tempfile import TemporaryFile  # slow to import

    return TemporaryFile()


def _record_line(name: str, digest: str = "", size: int | str = "") -> bytes:
    if "," in name or '"' in name:
        name = '"' + name.replace('"', '""') + '"'
    return f"{name},{digest},{size}\n".encode()
