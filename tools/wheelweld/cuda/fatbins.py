"""The GPU code that nvcc has put into a binary, Linux's or Windows'."""

import mmap
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from wheelweld.config.architectures import Architecture
from wheelweld.cuda.gpus import Majors, Release, toolkit_of_ptx

Bytes = bytes | mmap.mmap
ReadAt = Callable[[int, int], bytes]  # by offset and size

# Kernels that a package loads itself. They are not read.
KERNEL_FILES = (".cubin", ".fatbin", ".ltoir", ".optixir", ".ptx")

FATBIN_START = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # the magic, format and header's size
_HEADER = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<HHIQ4xIHHIIIQ8xQ")
_ENTRY_FORMAT = struct.pack("<H", 0x101)
_PAIR = struct.Struct("<II")

_PTX, _MACHINE_CODE, _CONCATENATED = 1, 2, 0x100
# What linkers and compilers read: NVVM IR, an index, relocatable PTX and Tile IR.
_NOT_FOR_LAUNCHES = (0x8, 0x20, 0x40, 0x80)
_VARIANTS = {0x100000: "a", 0x200000: "f"}
_ZSTD_FLAG = 0x8000

_CONTENT = (b".text.", b".nv.global", b".nv.constant")
# Packed images are told by their size. An empty one is smaller, and any kernel is larger.
_LARGEST_EMPTY = {_PTX: 99, _MACHINE_CODE: 1600}
_LONGEST_READ = 2**18  # of a cubin, whose names and notes come before its code
_COMPILER_NOTE = re.compile(rb"\0Cuda compilation tools, release (\d+)\.")


class Compression(Enum):
    """The ways that an old driver cannot undo, each with the toolkit that brought it."""

    ZSTD = (12, 4)
    CONCAT = (13, 4)


@dataclass(frozen=True)
class Image:
    architecture: Architecture
    toolkit: Release | None  # for PTX, the toolkit that wrote it
    made_by: Majors | None = None  # the nvcc that compiled it, where that can be told
    compression: Compression | None = None


class Extent(NamedTuple):
    """Where an image's bytes are in the file. Those that are compressed as one share them out."""

    architecture: Architecture
    start: int
    size: int
    is_compressed: bool


@dataclass(frozen=True)
class Fatbin:
    """One source file's kernels, once for each architecture. The driver needs one that fits."""

    images: tuple[Image, ...]
    size: int
    unread: str | None = None  # why it may have more images than these
    extents: tuple[Extent, ...] = field(default=(), compare=False, repr=False)


class _Entry(NamedTuple):
    kind: int
    format: int
    header_size: int  # in a concatenated entry, the offset of this part
    stored_size: int
    options_at: int
    minor: int
    major: int
    architecture: int
    name_at: int
    name_size: int
    flags: int
    unpacked_size: int  # 0 unless it is compressed


class _UnreadError(Exception):
    pass


def read_fatbins(data: Bytes) -> list[Fatbin]:
    """All but the empty ones, such as `nvcc -shared` adds, which are never needed."""
    starts, position = [], -1
    while (position := data.find(FATBIN_START, position + 1)) >= 0:
        starts.append(position)
    return fatbins_at(starts, lambda offset, size: data[offset : offset + size], len(data))


def fatbins_at(starts: Iterable[int], read: ReadAt, file_size: int) -> list[Fatbin]:
    """The same, for a file that is not in memory. `starts` are where it has `FATBIN_START`."""
    fatbins, end = list[Fatbin](), 0
    for start in starts:
        if not end <= start <= file_size - _HEADER.size:
            continue
        (size,) = _HEADER.unpack(read(start, _HEADER.size))
        first = start + _HEADER.size
        if first + size <= file_size:
            end = first + size
            fatbins += _read_fatbin(read, first, end)
        # The same eight bytes are a constant in each program that writes or reads fatbins.
        elif read(first + 2, 2) == _ENTRY_FORMAT:
            fatbins.append(Fatbin((), file_size - first, "it is cut short"))
    return fatbins


def majors_of_cubin(start: bytes) -> Majors | None:
    """Which nvcc made the cubin that begins with `start`. An older one does not name itself."""
    if named := _COMPILER_NOTE.search(start):
        return Majors(int(named[1]), int(named[1]))
    return None


def _read_fatbin(read: ReadAt, start: int, end: int) -> Iterator[Fatbin]:
    images, extents, has_content, unread = [], [], False, None
    try:
        for image, is_filled, place in _images(read, start, end):
            images.append(image)
            extents.append(Extent(image.architecture, *place))
            has_content |= is_filled
    except _UnreadError as error:
        unread = str(error)
    if has_content or unread:
        yield Fatbin(tuple(images), end - start, unread, tuple(extents))


def _images(
    read: ReadAt, start: int, end: int
) -> Iterator[tuple[Image, bool, tuple[int, int, bool]]]:
    """Each image, whether it holds code or data, and the rest of its `Extent`."""
    while start < end:
        entry = _Entry._make(_unpack(_ENTRY, read, start, end))
        body = start + entry.header_size
        if entry.header_size < _ENTRY.size or body + entry.stored_size > end:
            raise _UnreadError("an entry does not fit into it")
        place = body, entry.stored_size, bool(entry.unpacked_size)
        if entry.kind == _CONCATENATED:
            parts = list(filter(_is_image, _parts(read, start + entry.options_at, body)))
            whole = sum(part.stored_size for part in parts) or 1
            for part in parts:
                place = body, entry.stored_size * part.stored_size // whole, True
                is_filled = part.stored_size > _LARGEST_EMPTY[part.kind]
                yield _image(part, Compression.CONCAT), is_filled, place
        elif entry.kind == _MACHINE_CODE and not entry.unpacked_size:
            cubin = read(body, min(entry.stored_size, _LONGEST_READ))
            is_filled = entry.stored_size > _LONGEST_READ or any(n in cubin for n in _CONTENT)
            yield _image(entry, None, cubin), is_filled, place
        elif _is_image(entry):
            is_filled = (entry.unpacked_size or entry.stored_size) > _LARGEST_EMPTY[entry.kind]
            compression = Compression.ZSTD if entry.flags & _ZSTD_FLAG else None
            yield _image(entry, compression), is_filled, place
        start = body + entry.stored_size


def _parts(read: ReadAt, start: int, end: int) -> Iterator[_Entry]:
    """`--concat` compresses several images as one, and lists their headers in its own."""
    count, _ = _unpack(_PAIR, read, start, end)
    start += _PAIR.size
    for _ in range(count):
        part = _Entry._make(_unpack(_ENTRY, read, start, end))
        yield part
        # Its name and options follow it, each with a NUL and then padded to eight bytes.
        texts: list[tuple[int, ...]] = [(part.name_at, part.name_size)]
        if part.options_at:
            texts.append(_unpack(_PAIR, read, start + part.options_at, end))
        start += max(_ENTRY.size, *(at + size // 8 * 8 + 8 for at, size in texts))


def _unpack(layout: struct.Struct, read: ReadAt, start: int, end: int) -> tuple[Any, ...]:
    if start + layout.size > end:
        raise _UnreadError("an entry does not fit into it")
    return layout.unpack(read(start, layout.size))


def _is_image(entry: _Entry) -> bool:
    if entry.kind not in (_PTX, _MACHINE_CODE, *_NOT_FOR_LAUNCHES):
        raise _UnreadError(f"an entry is of the unknown kind {entry.kind:#x}")
    return entry.kind in (_PTX, _MACHINE_CODE)


def _image(entry: _Entry, compression: Compression | None, cubin: bytes = b"") -> Image:
    variant = "".join(letter for flag, letter in _VARIANTS.items() if entry.flags & flag)
    architecture = Architecture(divmod(entry.architecture, 10), variant, ptx=entry.kind == _PTX)
    if architecture.ptx:
        toolkit = toolkit_of_ptx(entry.major, entry.minor)
        return Image(architecture, toolkit, Majors(toolkit[0], toolkit[0]), compression)
    made_by = majors_of_cubin(cubin) or _majors_of_format((entry.major, entry.minor), architecture)
    return Image(architecture, None, made_by, compression)


def _majors_of_format(version: tuple[int, int], architecture: Architecture) -> Majors | None:
    """CUDA 12.8 brought the cubin format 1.8 for sm_100 and up, and 13 uses it for every GPU."""
    if version == (1, 7):
        return Majors(None, 12)
    if version == (1, 8) and architecture.capability < (10, 0):
        return Majors(13, None)
    return None
