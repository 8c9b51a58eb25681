"""The import libraries that NVIDIA's Windows wheels lack, as for cuBLAS and NVRTC.

MSVC links to a DLL only through one. They are written byte by byte, as "Import Library Format" in
Microsoft's PE specification describes, since a toolkit is fetched before any compiler is chosen.
"""

import mmap
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from wheelweld.errors import WheelweldError
from wheelweld.files import replacing
from wheelweld.pe_tables import PeError, PeTables

# NVIDIA's installer has cublas.lib for cublas64_13.dll, and nvJitLink.lib for nvJitLink_130_0.dll.
_DLL = re.compile(r"(\w+?)(?:64)?(?:_\d[\d._]*)?\.dll")

_AMD64, _ADDRESS_IN_IMAGE = 0x8664, 3
_EXTERNAL, _STATIC, _SECTION = 2, 3, 104  # the classes of symbols
_CODE, _DATA, _BY_NAME = 0, 1, 4  # in the type of an import
_WRITABLE_DATA = 0xC0000040
_END_OF_DLLS = "__NULL_IMPORT_DESCRIPTOR"


class _Member(NamedTuple):
    defines: list[str]
    content: bytes


class _Section(NamedTuple):
    name: str
    alignment: int
    content: bytes
    relocations: Sequence[tuple[int, int]] = ()  # each an offset, and the index of a symbol


def add_import_libraries(root: Path) -> None:
    for dll in sorted(root.rglob("*.dll")):
        if not (name := _DLL.fullmatch(dll.name)):
            continue
        library = root / "lib/x64" / f"{name[1]}.lib"
        if not library.exists():  # NVIDIA's own is better
            with replacing(library) as draft:
                draft.write_bytes(import_library(dll.name, _exports(dll)))


def import_library(dll: str, exports: Mapping[str, bool]) -> bytes:
    """`exports` says of each name whether it is a function."""
    imports = (_import(dll, name, is_code) for name, is_code in sorted(exports.items()))
    return _archive(dll, [*_table_parts(dll), *imports])


def _exports(dll: Path) -> dict[str, bool]:
    with dll.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            tables = PeTables(data)
            exports = tables.exports()
        except PeError as error:
            raise WheelweldError(f"the toolkit's {dll.name} is damaged: {error}") from error
        code = [section for section in tables.headers.sections if section.IMAGE_SCN_MEM_EXECUTE]
        return {
            name: any(section.contains_rva(address) for section in code)
            for name, address in exports.items()
            if not name.startswith("#")
        }


def _import(dll: str, name: str, is_code: bool) -> _Member:
    """The short form, which the linker expands. A function also gets a stub of its own name."""
    names = _c_string(name) + _c_string(dll)
    kind = _BY_NAME | (_CODE if is_code else _DATA)
    header = struct.pack("<HHHHIIHH", 0, 0xFFFF, 0, _AMD64, 0, len(names), 0, kind)
    return _Member([f"__imp_{name}", name] if is_code else [f"__imp_{name}"], header + names)


def _table_parts(dll: str) -> Iterator[_Member]:
    """The DLL's row of the import table, the row that ends that table, and the ends of its lists.

    The linker puts them in place by the number that follows `$` in a section's name.
    """
    stem = dll.rpartition(".")[0]
    row, end_of_lists = f"__IMPORT_DESCRIPTOR_{stem}", f"\x7f{stem}_NULL_THUNK_DATA"
    symbols = [
        (row, 1, _EXTERNAL),
        (".idata$2", 1, _SECTION),
        (".idata$6", 2, _STATIC),
        (".idata$4", 0, _SECTION),
        (".idata$5", 0, _SECTION),
        (_END_OF_DLLS, 0, _EXTERNAL),
        (end_of_lists, 0, _EXTERNAL),
    ]
    # The row points at the DLL's name, at the list of the imports' names, and at their slots.
    sections = [
        _Section(".idata$2", 4, bytes(20), [(12, 2), (0, 3), (16, 4)]),
        _Section(".idata$6", 2, _even(_c_string(dll), b"\0")),
    ]
    yield _Member([row], _object_file(sections, symbols))
    for name, sections in (
        (_END_OF_DLLS, [_Section(".idata$3", 4, bytes(20))]),
        (end_of_lists, [_Section(".idata$5", 8, bytes(8)), _Section(".idata$4", 8, bytes(8))]),
    ):
        yield _Member([name], _object_file(sections, [(name, 1, _EXTERNAL)]))


def _object_file(sections: Sequence[_Section], symbols: Sequence[tuple[str, int, int]]) -> bytes:
    """Each symbol is a name, the number of its section or 0, and its class."""
    start = 20 + 40 * len(sections)
    headers = body = b""
    for name, alignment, content, relocations in sections:
        at = start + len(body)
        places = len(content), at, at + len(content) if relocations else 0, len(relocations)
        flags = _WRITABLE_DATA | alignment.bit_length() << 20
        headers += struct.pack("<8s8xIII4xH2xI", name.encode(), *places, flags)
        body += content + b"".join(struct.pack("<IIH", *r, _ADDRESS_IN_IMAGE) for r in relocations)
    table = long_names = b""
    for name, section, kind in symbols:
        field = name.encode()
        if len(field) > 8:
            field = struct.pack("<4xI", 4 + len(long_names))
            long_names += _c_string(name)
        table += struct.pack("<8s4xH2xBx", field, section, kind)
    header = struct.pack("<HH4xII4x", _AMD64, len(sections), start + len(body), len(symbols))
    return header + headers + body + table + struct.pack("<I", 4 + len(long_names)) + long_names


def _archive(dll: str, members: Sequence[_Member]) -> bytes:
    """Two indexes of the symbols come first, and then the one name that all members have."""
    symbols = [(name, index) for index, member in enumerate(members) for name in member.defines]
    entries = [_entry("/0", member.content) for member in members]

    def head(first_offset: int) -> bytes:
        offsets = list(accumulate(map(len, entries[:-1]), initial=first_offset))
        in_order = struct.pack(
            f">I{len(symbols)}I", len(symbols), *(offsets[i] for _, i in symbols)
        )
        in_order += b"".join(_c_string(name) for name, _ in symbols)
        names, indexes = zip(*sorted(symbols), strict=True)
        by_name = struct.pack(f"<I{len(offsets)}I", len(offsets), *offsets)
        by_name += struct.pack(f"<I{len(names)}H", len(names), *(index + 1 for index in indexes))
        by_name += b"".join(map(_c_string, names))
        parts = _entry("/", in_order), _entry("/", by_name), _entry("//", _c_string(dll))
        return b"".join([b"!<arch>\n", *parts])

    return b"".join([head(len(head(0))), *entries])


def _entry(name: str, content: bytes) -> bytes:
    header = f"{name:<16}{0:<12}{'':<12}{0:<8}{len(content):<10}`\n"
    return _even(header.encode() + content, b"\n")


def _even(data: bytes, padding: bytes) -> bytes:
    return data + padding * (len(data) % 2)


def _c_string(text: str) -> bytes:
    return text.encode() + b"\0"
