"""Fatbins with no real code, where nvcc would be slow. A slow test holds them to the real ones."""

import re
import struct

_FLAGS = {"": 0x11, "a": 0x100011, "f": 0x200011}


def fatbin(*architectures, ptx_version=(9, 5), empty=False):
    """One image for each name such as sm_90a or compute_80."""
    body = b""
    for name in architectures:
        kind, number, variant = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name).groups()
        content = (b"" if empty else b".text.kernel".ljust(256, b"\0")).ljust(8, b"\0")
        major, minor = ptx_version if kind == "compute" else (1, 8)
        body += struct.pack("<HHIQ8x", 2 if kind == "sm" else 1, 0x101, 64, len(content))
        body += struct.pack("<HHI8xQ16x", minor, major, int(number), _FLAGS[variant]) + content
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body
