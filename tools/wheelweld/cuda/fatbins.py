"""The GPU code that nvcc has put into a binary, Linux's or Windows'."""

import mmap
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from wheelweld.config.architectures import Architecture
from wheelweld.cuda.gpus import Majors, Release, toolkit_of_ptx

Bytes = bytes | mmap.mmap
ReadAt = Callable[[int, int], bytes]  # by offset and size

# Kernels that a package loads itself. They are not read.
KERNEL_FILES = (".cubin", ".fatbin", ".ltoir", ".optixir", ".ptx")

FATBIN_START = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # the magic, format and header's size
_HEADER = struct.Struct("<8xQ")
# Kind, header size, stored size, PTX minor and major, architecture, flags, and unpacked size.
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ8xQ")
_PTX, _MACHINE_CODE = 1, 2
_VARIANTS = {0x100000: "a", 0x200000: "f"}

_CONTENT = (b".text.", b".nv.global", b".nv.constant")
# Packed images are told by their size. An empty one is smaller, and any kernel is larger.
_LARGEST_EMPTY = {_PTX: 99, _MACHINE_CODE: 1600}
_LONGEST_READ = 2**18  # of a cubin, whose names and notes come before its code
_COMPILER_NOTE = re.compile(rb"\0Cuda compilation tools, release (\d+)\.")


@dataclass(frozen=True)
class Image:
    architecture: Architecture
    size: int
    toolkit: Release | None  # for PTX, the toolkit that wrote it
    made_by: Majors | None = None  # the nvcc that compiled it, where that can be told


Fatbin = tuple[Image, ...]
"""One source file's kernels, once for each architecture. The driver needs one that fits."""


def read_fatbins(data: Bytes) -> list[Fatbin]:
    """Those that hold code or data. `nvcc -shared` adds an empty one, which is never needed."""
    starts, position = [], -1
    while (position := data.find(FATBIN_START, position + 1)) >= 0:
        starts.append(position)
    return fatbins_at(starts, lambda offset, size: data[offset : offset + size], len(data))


def fatbins_at(starts: Iterable[int], read: ReadAt, file_size: int) -> list[Fatbin]:
    """The same, for a file that is not in memory. `starts` are where it has `FATBIN_START`."""
    fatbins, end = [], 0
    for start in starts:
        if not end <= start <= file_size - _HEADER.size:
            continue
        (size,) = _HEADER.unpack(read(start, _HEADER.size))
        first = start + _HEADER.size
        if first + size > file_size:
            continue
        try:
            images = list(_images(read, first, first + size))
        except ValueError:  # other bytes that begin as a fatbin does
            continue
        end = first + size
        if any(has_content for _, has_content in images):
            fatbins.append(tuple(image for image, _ in images))
    return fatbins


def majors_of_cubin(start: bytes) -> Majors | None:
    """Which nvcc made the cubin that begins with `start`. An older one does not name itself."""
    if named := _COMPILER_NOTE.search(start):
        return Majors(int(named[1]), int(named[1]))
    return None


def _images(read: ReadAt, start: int, end: int) -> Iterator[tuple[Image, bool]]:
    while start < end:
        if start + _ENTRY.size > end:
            raise ValueError("cut short")
        entry = _ENTRY.unpack(read(start, _ENTRY.size))
        kind, header, stored, minor, major, number, flags, unpacked = entry
        body, start = start + header, start + header + stored
        if header < _ENTRY.size or start > end:
            raise ValueError("not an entry")
        if kind not in (_PTX, _MACHINE_CODE):  # such as what link-time optimisation reads
            continue
        cubin = b""
        if kind == _MACHINE_CODE and not unpacked:
            cubin = read(body, min(stored, _LONGEST_READ))
            has_content = stored > _LONGEST_READ or any(name in cubin for name in _CONTENT)
        else:
            has_content = (unpacked or stored) > _LARGEST_EMPTY[kind]
        variant = "".join(letter for flag, letter in _VARIANTS.items() if flags & flag)
        architecture = Architecture(divmod(number, 10), variant, ptx=kind == _PTX)
        if kind == _PTX:
            toolkit = toolkit_of_ptx(major, minor)
            image = Image(architecture, header + stored, toolkit, Majors(toolkit[0], toolkit[0]))
        else:
            made_by = majors_of_cubin(cubin) or _majors_of_format((major, minor), architecture)
            image = Image(architecture, header + stored, None, made_by)
        yield image, has_content


def _majors_of_format(version: tuple[int, int], architecture: Architecture) -> Majors | None:
    """CUDA 12.8 brought the cubin format 1.8 for sm_100 and up, and 13 uses it for every GPU."""
    if version == (1, 7):
        return Majors(None, 12)
    if version == (1, 8) and architecture.capability < (10, 0):
        return Majors(13, None)
    return None
