"""The symbols that an ELF or PE file takes from other libraries, and those that it offers."""

import struct
from collections.abc import Callable, Iterator
from itertools import count, takewhile
from typing import NamedTuple

from merge_wheels._read.binaries import ReadAt, file_offset, pe_tables, read_string

_ELF64 = b"\x7fELF\2\1"
_SHT_DYNSYM = 11
_UNDEFINED, _GLOBAL = 0, 1


class Symbols(NamedTuple):
    imported: frozenset[str]  # less the weak ones, which may stay unresolved
    exported: frozenset[str] = frozenset()  # of ELF only, where an import names no library


def read_symbols(read: ReadAt, is_wanted_dll: Callable[[str], object]) -> Symbols | None:
    """None if the file has no table that can be read."""
    head = read(0, 64)
    try:
        if head.startswith(b"MZ"):
            return Symbols(frozenset(_pe_imports(head, read, is_wanted_dll)))
        return _elf_symbols(head, read) if head.startswith(_ELF64) else None
    except (struct.error, ValueError, IndexError):
        return None


def _elf_symbols(head: bytes, read: ReadAt) -> Symbols | None:
    start, section_count = struct.unpack_from("<40xQ12xH", head)
    sections = list(struct.iter_unpack("<4xL16xQQL20x", read(start, 64 * section_count)))
    for kind, offset, size, link in sections:
        if kind == _SHT_DYNSYM:
            names = read(*sections[link][1:3])
            imported, exported = set(), set()
            for at, info, section in struct.iter_unpack("<LBxH16x", read(offset, size)):
                name = names[at : names.index(0, at)].decode("utf-8", "replace")
                if section != _UNDEFINED:
                    exported.add(name)
                elif info >> 4 == _GLOBAL:
                    imported.add(name)
            return Symbols(frozenset(imported), frozenset(exported))
    return None


def _pe_imports(head: bytes, read: ReadAt, is_wanted: Callable[[str], object]) -> Iterator[str]:
    tables = pe_tables(head, read)
    if tables is None or not tables.imports:
        return

    def rows(layout: str, address: int) -> Iterator[tuple[int, ...]]:
        size = struct.calcsize(layout)
        offsets = count(file_offset(address, tables.sections), size)
        return takewhile(any, (struct.unpack(layout, read(at, size)) for at in offsets))

    def text(address: int) -> str:
        return read_string(read, file_offset(address, tables.sections))

    for lookups, dll, slots in rows("<L8xLL", tables.imports):
        if is_wanted(text(dll)):
            for (entry,) in rows("<Q", lookups or slots):
                if not entry >> 63:  # else it goes by ordinal
                    yield text(entry + 2)
