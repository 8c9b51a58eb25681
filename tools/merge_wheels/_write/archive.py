"""Writing a zip whose bytes depend on nothing but the names, contents and order given, and zlib."""

import hashlib
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from merge_wheels._formats import zip_layout as fmt
from merge_wheels._read.archive import Member
from merge_wheels._read.verification import digest_text

_DATE = 1 << 5 | 1  # 1980-01-01, the first that a zip can hold
_LEVEL = 3  # the last of zlib's quick ones
_UNIX = 3 << 8
_BASE_VERSION, _ZIP64_VERSION = 20, 45
_ZIP64_FROM = 2**31  # some readers take the 32-bit fields as signed


class ZipWriter:
    def __init__(self, file: BinaryIO, directory: BinaryIO) -> None:
        """`directory` is an empty file, in which the central directory waits for the end."""
        self._file = file
        self._offset = 0
        self._directory = directory
        self._count = 0

    def copy(self, name: str, member: Member) -> None:
        """Add a member of another zip, still compressed."""
        sizes = member.size, member.packed_size
        self._add(name, member.method, member.crc, sizes, member.executable, member.packed_chunks())

    def store(self, name: str, parts: Callable[[], Iterable[bytes]]) -> None:
        """`parts` is called twice, so that a large file is never in memory whole."""
        size = crc = 0
        for part in parts():
            size, crc = size + len(part), zlib.crc32(part, crc)
        self._add(name, fmt.STORED, crc, (size, size), False, parts())

    def write(
        self, name: str, parts: Iterable[bytes], *, deflate_above: int, executable: bool
    ) -> tuple[str, int]:
        """Add a new file, and return its digest and size."""
        hasher, size, crc = hashlib.sha256(), 0, 0
        compressor, plain, packed = None, [], []
        for part in parts:
            hasher.update(part)
            size, crc = size + len(part), zlib.crc32(part, crc)
            plain.append(part)
            if size > deflate_above:
                compressor = compressor or zlib.compressobj(_LEVEL, wbits=-15)
                packed.append(compressor.compress(b"".join(plain)))
                plain.clear()
        if compressor:
            packed.append(compressor.flush())
            self._add(name, fmt.DEFLATED, crc, (size, sum(map(len, packed))), executable, packed)
        else:
            self._add(name, fmt.STORED, crc, (size, size), executable, plain)
        return digest_text(hasher), size

    def finish(self) -> None:
        count, size, offset = self._count, self._directory.tell(), self._offset
        self._file.writelines(chunks_of(self._directory))
        if count >= fmt.SEE_ZIP64_COUNT or max(size, offset) >= _ZIP64_FROM:
            head = fmt.END64_SIGNATURE, fmt.END64.size - 12, _ZIP64_VERSION, _ZIP64_VERSION
            self._file.write(fmt.END64.pack(*head, 0, 0, count, count, size, offset))
            self._file.write(fmt.LOCATOR.pack(fmt.LOCATOR_SIGNATURE, 0, offset + size, 1))
            count = min(count, fmt.SEE_ZIP64_COUNT)
            size, offset = min(size, fmt.SEE_ZIP64), min(offset, fmt.SEE_ZIP64)
        self._file.write(fmt.END.pack(fmt.END_SIGNATURE, 0, 0, count, count, size, offset, 0))

    def _add(
        self,
        name: str,
        method: int,
        crc: int,
        sizes: tuple[int, int],
        executable: bool,
        packed: Iterable[bytes],
    ) -> None:
        encoded, offset = name.encode(), self._offset
        size, packed_size = sizes
        wide_sizes: tuple[int, ...] = ()
        wide_offset: tuple[int, ...] = ()
        if max(sizes) >= _ZIP64_FROM:
            wide_sizes, size, packed_size = sizes, fmt.SEE_ZIP64, fmt.SEE_ZIP64
        if offset >= _ZIP64_FROM:
            wide_offset, offset = (offset,), fmt.SEE_ZIP64
        version = _ZIP64_VERSION if wide_sizes or wide_offset else _BASE_VERSION
        flags = 0 if name.isascii() else fmt.UTF8_FLAG
        common = version, flags, method, 0, _DATE, crc, packed_size, size, len(encoded)

        extra = _zip64_extra(wide_sizes)
        header = fmt.LOCAL.pack(fmt.LOCAL_SIGNATURE, *common, len(extra)) + encoded + extra
        self._file.write(header)
        self._file.writelines(packed)
        self._offset += len(header) + sizes[1]

        extra = _zip64_extra(wide_sizes + wide_offset)
        mode = 0o100755 if executable else 0o100644
        entry = fmt.CENTRAL.pack(
            fmt.CENTRAL_SIGNATURE, _UNIX | version, *common, len(extra), 0, 0, 0, mode << 16, offset
        )
        self._directory.write(entry + encoded + extra)
        self._count += 1


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    while chunk := file.read(2**16):
        yield chunk


def _zip64_extra(values: tuple[int, ...]) -> bytes:
    if not values:
        return b""
    return struct.pack(f"<2H{len(values)}Q", fmt.ZIP64_EXTRA, 8 * len(values), *values)
