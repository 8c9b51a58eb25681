"""Reading a zip's members, packed or inflated, from many threads and in little memory."""

import os
import struct
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

from merge_wheels._errors import MergeError
from merge_wheels._formats import zip_layout as fmt

if TYPE_CHECKING:
    import zlib

    from merge_wheels._read.binaries import Binary
else:
    try:
        from isal import isal_zlib as zlib  # inflates about three times as fast
    except ImportError:
        import zlib

MAX_MEMBERS = 500_000
MAX_SIZE = 64 * 2**30
MAX_TEXT_SIZE = 128 * 2**20  # of a member that is read whole, such as RECORD
CHUNK_SIZE = 512 * 2**10


class Member:
    """One file of an archive. `digest` and `binary` are filled in as the wheel is verified."""

    __slots__ = (
        "archive",
        "binary",
        "crc",
        "digest",
        "executable",
        "header_size",
        "method",
        "name",
        "offset",
        "packed_size",
        "size",
    )

    archive: "Archive"
    name: str
    offset: int
    header_size: int  # 0 until the header has been read
    method: int
    crc: int
    size: int
    packed_size: int
    executable: bool
    digest: str
    binary: "Binary | None"

    def __str__(self) -> str:
        return f"{self.archive.path}: {printable(self.name)}"

    def damaged(self, cause: str) -> MergeError:
        return MergeError(f"{self} {cause}; build or download the wheel again")

    def become_twin_of(self, verified: "Member") -> None:
        """Take over what is known of a member with the same bytes, and share its memory."""
        self.digest, self.binary = verified.digest, verified.binary
        self.crc, self.size, self.packed_size = verified.crc, verified.size, verified.packed_size

    def packed_chunks(self) -> Iterator[bytes]:
        """The data as it lies in the zip, in chunks that end at multiples of `CHUNK_SIZE`."""
        done = 0
        if not self.header_size:
            # One read for the header and the data: each read hands the GIL to another thread.
            guess = fmt.LOCAL.size + 4 * len(self.name) + min(self.packed_size, CHUNK_SIZE)
            first = self.archive.read(self.offset, min(guess, self.archive.size - self.offset))
            self.header_size = self._check_header(first)
            if 0 < min(self.packed_size, CHUNK_SIZE) <= len(first) - self.header_size:
                done = min(self.packed_size, CHUNK_SIZE)
                yield first[self.header_size : self.header_size + done]
        start = self.offset + self.header_size
        for at in range(done, self.packed_size, CHUNK_SIZE):
            yield self.archive.read(start + at, min(CHUNK_SIZE, self.packed_size - at))

    def chunks(self) -> Iterator[bytes]:
        """The contents. Their size and CRC have been checked once the last chunk is past."""
        size = crc = 0
        chunks = self.packed_chunks() if self.method == fmt.STORED else self._inflate()
        for chunk in chunks:
            size += len(chunk)
            if size > self.size:
                raise self.damaged(f"holds more than the {self.size} bytes that the zip declares")
            crc = zlib.crc32(chunk, crc)
            yield chunk
        if size != self.size or crc != self.crc:
            raise self.damaged("fails its CRC")

    def read(self) -> bytes:
        if self.size > MAX_TEXT_SIZE:
            raise MergeError(f"{self} is larger than the limit of {MAX_TEXT_SIZE >> 20} MiB")
        return b"".join(self.chunks())

    def text(self) -> str:
        try:
            return self.read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise MergeError(f"{self} is not UTF-8 ({error.reason})") from None

    def _inflate(self) -> Iterator[bytes]:
        inflater = zlib.decompressobj(-15)
        try:
            for packed in self.packed_chunks():
                if inflater.eof:
                    raise self.damaged("has stray bytes after its compressed data")
                while chunk := inflater.decompress(packed, CHUNK_SIZE):
                    yield chunk
                    if inflater.eof:
                        break
                    packed = inflater.unconsumed_tail
        except zlib.error:
            raise self.damaged("has corrupt compressed data") from None
        if not inflater.eof or inflater.unused_data:
            raise self.damaged("has corrupt compressed data")

    def _check_header(self, header: bytes) -> int:
        """Returns the size of the local header that `header` starts with."""
        if len(header) < fmt.LOCAL.size:
            raise self.damaged("lies past the end of the zip")
        signature, _, _, method, *_, name_size, extra_size = fmt.LOCAL.unpack_from(header)
        local_name = header[fmt.LOCAL.size : fmt.LOCAL.size + name_size]
        same_name = local_name == self.name.encode() or local_name.decode("cp437") == self.name
        if signature != fmt.LOCAL_SIGNATURE or method != self.method or not same_name:
            raise self.damaged("has a header that disagrees with the zip's directory")
        return int(fmt.LOCAL.size + name_size + extra_size)


class Archive:
    """An open zip file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = path.open("rb", buffering=0)
        except OSError as error:
            raise MergeError(f"{path}: cannot be read ({error.strerror})") from None
        self._lock = threading.Lock()
        self._opened = os.fstat(self._file.fileno())
        self.size = self._opened.st_size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read(self, offset: int, size: int) -> bytes:
        if size < 0 or not 0 <= offset <= self.size - size:
            raise self._broken("it points past its own end")
        if sys.platform == "win32":
            with self._lock:
                self._file.seek(offset)
                data = self._file.read(size)
        else:
            data = os.pread(self._file.fileno(), size, offset)
        if len(data) != size:
            raise self._changed()
        return data

    def check_unchanged(self) -> None:
        """Make sure that what was copied is what had been verified."""
        now = os.fstat(self._file.fileno())
        if (now.st_size, now.st_mtime_ns) != (self._opened.st_size, self._opened.st_mtime_ns):
            raise self._changed()

    def members(self) -> list[Member]:
        """Every entry of the directory, those for folders too."""
        count, offset, size = self._find_directory()
        if count > MAX_MEMBERS:
            raise MergeError(f"{self.path}: has {count} members; the limit is {MAX_MEMBERS}")
        if size > MAX_TEXT_SIZE:
            raise self._broken("its directory is too large")
        try:
            members = list(self._parse_directory(self.read(offset, size)))
        except (struct.error, UnicodeDecodeError):
            raise self._broken("its directory is corrupt") from None
        if len(members) != count:
            raise self._broken("its directory is corrupt")
        if (total := sum(member.size for member in members)) > MAX_SIZE:
            raise MergeError(
                f"{self.path}: unpacks to {total / 2**30:.0f} GiB; "
                f"the limit is {MAX_SIZE >> 30} GiB"
            )
        return members

    def _find_directory(self) -> tuple[int, int, int]:
        tail_offset = max(0, self.size - fmt.END.size - 0xFFFF)
        tail = self.read(tail_offset, self.size - tail_offset)
        at = tail.rfind(fmt.END_SIGNATURE, 0, max(0, len(tail) - fmt.END.size + 4))
        if at < 0:
            raise self._broken("it is truncated, or no zip at all")
        *_, count, size, offset, _ = fmt.END.unpack_from(tail, at)
        end = tail_offset + at
        if end >= fmt.LOCATOR.size + fmt.END64.size:
            locator = fmt.LOCATOR.unpack(self.read(end - fmt.LOCATOR.size, fmt.LOCATOR.size))
            if locator[0] == fmt.LOCATOR_SIGNATURE:
                end = locator[2]
                *_, count, size, offset = fmt.END64.unpack(self.read(end, fmt.END64.size))
        if offset + size != end:
            raise self._broken("it is truncated, or bytes were added to it")
        return count, offset, size

    def _parse_directory(self, directory: bytes) -> Iterator[Member]:
        at = 0
        while at < len(directory):
            fields = fmt.CENTRAL.unpack_from(directory, at)
            signature, _, _, flags, method, _, _, crc, packed_size, size = fields[:10]
            name_size, extra_size, comment_size, _, _, attributes, offset = fields[10:]
            if signature != fmt.CENTRAL_SIGNATURE:
                raise self._broken("its directory is corrupt")
            at += fmt.CENTRAL.size
            name = directory[at : at + name_size]
            at += name_size
            if fmt.SEE_ZIP64 in (size, packed_size, offset):
                extra = directory[at : at + extra_size]
                size, packed_size, offset = _widen(extra, [size, packed_size, offset])
            at += extra_size + comment_size

            member = Member()
            member.archive = self
            encoding = "utf-8" if flags & fmt.UTF8_FLAG or name.isascii() else "cp437"
            member.name = sys.intern(name.decode(encoding))
            member.offset, member.method, member.crc = offset, method, crc
            member.size, member.packed_size = size, packed_size
            member.executable = bool(attributes >> 16 & 0o111)
            member.header_size, member.digest, member.binary = 0, "", None
            if flags & fmt.ENCRYPTED_FLAG or method not in (fmt.STORED, fmt.DEFLATED):
                raise member.damaged("is encrypted, or compressed with something but deflate")
            yield member

    def _broken(self, cause: str) -> MergeError:
        return MergeError(f"{self.path}: not a valid zip: {cause}; build or download it again")

    def _changed(self) -> MergeError:
        return MergeError(f"{self.path}: changed while it was being read")


def printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def _widen(extra: bytes, values: list[int]) -> list[int]:
    """`values`, with each placeholder replaced from the Zip64 field of `extra`."""
    at = 0
    while True:
        kind, size = struct.unpack_from("<2H", extra, at)
        if kind == fmt.ZIP64_EXTRA:
            wide = iter(struct.unpack_from(f"<{values.count(fmt.SEE_ZIP64)}Q", extra, at + 4))
            return [next(wide) if value == fmt.SEE_ZIP64 else value for value in values]
        at += 4 + size
