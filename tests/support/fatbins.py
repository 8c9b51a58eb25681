"""Fatbins with no real code, where nvcc would be slow. A slow test holds them to the real ones."""

import re
import struct

_FLAGS = {"": 0x11, "a": 0x100011, "f": 0x200011}
LZ4, ZSTD = 0x2000, 0x8000


def fatbin(*architectures, **options):
    """One image for each name such as sm_90a or compute_80."""
    return of_entries(*(entry(name, **options) for name in architectures))


def of_entries(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def entry(name, ptx_version=(9, 5), empty=False, compression=0, kind=None):
    """`compression` is only a flag, since nothing unpacks the content."""
    prefix, number, variant = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name).groups()
    content = (b"" if empty else b".text.kernel".ljust(256, b"\0")).ljust(8, b"\0")
    major, minor = ptx_version if prefix == "compute" else (1, 8)
    unpacked = 16 * len(content) if compression else 0
    header = struct.pack("<HHIQ8x", kind or (2 if prefix == "sm" else 1), 0x101, 64, len(content))
    flags = _FLAGS[variant] | compression
    return header + struct.pack("<HHI8xQ8xQ", minor, major, int(number), flags, unpacked) + content


def concatenated(*architectures, **options):
    """One entry for them all, as `nvcc --concat` makes it. Each part has a name and options."""
    parts = b""
    for name in architectures:
        header = bytearray(entry(name, **options)[:64])
        struct.pack_into("<IQ4xI", header, 4, 0, 4096, 72)
        struct.pack_into("<II", header, 32, 64, 4)
        parts += header + b"k.cu\0\0\0\0" + struct.pack("<II", 80, 8) + b"-O3 -v  " + bytes(8)
    table = struct.pack("<II", len(architectures), 8 + len(parts)) + parts
    header = struct.pack("<HHIQ4xI16xQ16x", 0x100, 0x101, 64 + len(table), 8, 64, ZSTD)
    return header + table + bytes(8)
