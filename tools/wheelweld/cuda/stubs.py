"""Stubs of the driver's libraries, so that `-lcuda` links on a machine with no driver.

A stub is only a list of names under the real library's SONAME. It is written byte by byte because
it may be for another processor, and a machine that builds in a container needs no compiler.
"""

import re
import struct
from collections.abc import Iterable
from pathlib import Path

from wheelweld.config.platforms import Platform
from wheelweld.files import replacing

# Each header, the library that has its functions, and how their names start.
_LIBRARIES = {"cuda.h": ("libcuda.so", "cu"), "nvml.h": ("libnvidia-ml.so", "nvml")}
_COMMENT = re.compile(r"/\*.*?\*/", re.S)
_PER_THREAD = re.compile(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)")

_ELF_MACHINES = {"x86_64": 62, "aarch64": 183}
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_PROGBITS, _STRTAB, _DYNAMIC, _DYNSYM = 1, 3, 6, 11
_GLOBAL_FUNCTION, _DT_SONAME, _SHARED_OBJECT = 0x12, 14, 3


def add_stubs(root: Path, platform: Platform) -> None:
    for header, (library, start) in _LIBRARIES.items():
        source, stub = root / "include" / header, root / "lib/stubs" / library
        if source.is_file() and not stub.exists():  # NVIDIA's own is better
            names = _functions(source.read_text(encoding="utf-8", errors="replace"), start)
            with replacing(stub) as draft:
                draft.write_bytes(_shared_object(f"{library}.1", names, platform))


def _functions(header: str, start: str) -> list[str]:
    code = _COMMENT.sub("", header)
    names = set(re.findall(rf"\b{start}[A-Z]\w+", code))
    names |= {f"{name}_{suffix.lower()}" for suffix, name in _PER_THREAD.findall(code)}
    return sorted(names)


def _shared_object(soname: str, functions: Iterable[str], platform: Platform) -> bytes:
    """An ELF file with all that a linker reads of a library, and nothing that a loader does."""
    strings = bytearray(b"\0")

    def string(text: str) -> int:
        offset = len(strings)
        strings.extend(text.encode() + b"\0")
        return offset

    text_index, strings_index = 1, 4
    symbols = bytes(_SYMBOL.size) + b"".join(
        _SYMBOL.pack(string(name), _GLOBAL_FUNCTION, 0, text_index, 0, 0) for name in functions
    )
    dynamic = struct.pack("<4Q", _DT_SONAME, string(soname), 0, 0)
    # The name, type, flags, linked section, first global symbol, entry size and content of each.
    sections = [
        (string(".text"), _PROGBITS, 6, 0, 0, 0, bytes(8)),
        (string(".dynsym"), _DYNSYM, 2, strings_index, 1, _SYMBOL.size, symbols),
        (string(".dynamic"), _DYNAMIC, 2, strings_index, 0, 16, dynamic),
        (string(".dynstr"), _STRTAB, 2, 0, 0, 0, bytes(strings)),
    ]
    body, table = b"", bytes(_SECTION.size)
    for name, kind, flags, link, info, stride, content in sections:
        offset = _HEADER.size + len(body)
        table += _SECTION.pack(name, kind, flags, 0, offset, len(content), link, info, 8, stride)
        body += content + bytes(-len(content) % 8)
    header = _HEADER.pack(
        *(b"\x7fELF\x02\x01\x01", _SHARED_OBJECT, _ELF_MACHINES[platform.machine], 1),
        *(0, 0, _HEADER.size + len(body), 0, _HEADER.size),  # no entry point, and no segments
        *(0, 0, _SECTION.size, len(sections) + 1, strings_index),
    )
    return header + body + table
