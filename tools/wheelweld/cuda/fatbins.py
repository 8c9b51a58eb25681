"""The GPU code that nvcc has put into a binary, Linux's or Windows'."""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from wheelweld.config.architectures import Architecture
from wheelweld.cuda.gpus import Release, toolkit_of_ptx

Bytes = bytes | mmap.mmap

# Kernels that a package loads itself. They are not read.
KERNEL_FILES = (".cubin", ".fatbin", ".ltoir", ".optixir", ".ptx")

_START = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # the magic, the format and the header's size
_HEADER = struct.Struct("<8xQ")
# Kind, header size, stored size, PTX minor and major, architecture, flags, and unpacked size.
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ8xQ")
_PTX, _MACHINE_CODE = 1, 2
_VARIANTS = {0x100000: "a", 0x200000: "f"}

_CONTENT = (b".text.", b".nv.global", b".nv.constant")
# Packed images are told by their size. An empty one is smaller, and any kernel is larger.
_LARGEST_EMPTY = {_PTX: 99, _MACHINE_CODE: 1600}


@dataclass(frozen=True)
class Image:
    architecture: Architecture
    size: int
    toolkit: Release | None  # for PTX, the toolkit that wrote it


Fatbin = tuple[Image, ...]
"""One source file's kernels, once for each architecture. The driver needs one that fits."""


def read_fatbins(data: Bytes) -> list[Fatbin]:
    """Those that hold code or data. `nvcc -shared` adds an empty one, which is never needed."""
    fatbins, position = [], 0
    while 0 <= (position := data.find(_START, position)) <= len(data) - _HEADER.size:
        (size,) = _HEADER.unpack_from(data, position)
        position += _HEADER.size
        try:
            images = list(_images(data, position, position + size))
        except ValueError:  # other bytes that begin as a fatbin does
            continue
        position += size
        if any(has_content for _, has_content in images):
            fatbins.append(tuple(image for image, _ in images))
    return fatbins


def _images(data: Bytes, start: int, end: int) -> Iterator[tuple[Image, bool]]:
    while start < end:
        if start + _ENTRY.size > end or end > len(data):
            raise ValueError("cut short")
        entry = _ENTRY.unpack_from(data, start)
        kind, header, stored, minor, major, number, flags, unpacked = entry
        body, start = start + header, start + header + stored
        if header < _ENTRY.size or start > end:
            raise ValueError("not an entry")
        if kind not in (_PTX, _MACHINE_CODE):  # such as what link-time optimisation reads
            continue
        if kind == _MACHINE_CODE and not unpacked:
            has_content = any(data.find(name, body, start) >= 0 for name in _CONTENT)
        else:
            has_content = (unpacked or stored) > _LARGEST_EMPTY[kind]
        variant = "".join(letter for flag, letter in _VARIANTS.items() if flags & flag)
        architecture = Architecture(divmod(number, 10), variant, ptx=kind == _PTX)
        toolkit = toolkit_of_ptx(major, minor) if kind == _PTX else None
        yield Image(architecture, header + stored, toolkit), has_content
