"""What an ELF or PE file links to.

This reads the few tables that the merger needs while a member streams past its hash. A general
parser would need the file unpacked, and more time than all the rest of a merge.
"""

import struct
import sys
from collections.abc import Callable
from itertools import takewhile
from operator import itemgetter
from typing import NamedTuple

ReadAt = Callable[[int, int], bytes]

MAGIC = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe")

_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 14, 15, 29
_MAX_TABLE = 2**16


class Binary(NamedTuple):
    format: str  # "ELF", "PE" or "Mach-O"
    machine: int = 0
    needed: tuple[str, ...] = ()
    soname: str = ""
    search_path: tuple[str, ...] = ()
    search_is_inherited: bool = False  # DT_RPATH serves the libraries below too; DT_RUNPATH not
    is_program: bool = False
    has_module_init: bool = False


def parse_binary(read: ReadAt) -> Binary | None:
    """None if the contents only begin like a binary."""
    head = read(0, 64)
    try:
        if head.startswith(b"\x7fELF"):
            return _parse_elf(head, read)
        if head.startswith(b"MZ"):
            return _parse_pe(head, read)
    except (struct.error, ValueError):
        return None
    return Binary("Mach-O")


def _parse_elf(head: bytes, read: ReadAt) -> Binary:
    wide, order = head[4:5] == b"\2", "<" if head[5:6] == b"\1" else ">"
    header = struct.unpack_from(order + ("18xH12xQ16xH" if wide else "18xH8xL12xH"), head)
    machine, table_offset, count = header
    row = struct.Struct(order + ("L4xQQ8xQ16x" if wide else "LLL4xL12x"))
    segments = list(row.iter_unpack(read(table_offset, min(count * row.size, _MAX_TABLE))))

    entries = []
    for kind, offset, _, size in segments:
        if kind == _PT_DYNAMIC:
            table = read(offset, min(size, _MAX_TABLE))
            rows = struct.iter_unpack(order + ("qQ" if wide else "lL"), table)
            entries = list(takewhile(itemgetter(0), rows))  # a tag of 0 ends them
    last = dict(entries)
    if _DT_STRTAB not in last:
        return Binary("ELF", machine)
    strings = file_offset(last[_DT_STRTAB], [s[1:] for s in segments if s[0] == _PT_LOAD])

    def string(tag: int) -> str:
        return read_string(read, strings + last[tag]) if tag in last else ""

    search_path = string(_DT_RUNPATH if _DT_RUNPATH in last else _DT_RPATH)
    return Binary(
        "ELF",
        machine,
        needed=tuple(read_string(read, strings + at) for tag, at in entries if tag == _DT_NEEDED),
        soname=string(_DT_SONAME),
        search_path=tuple(map(sys.intern, search_path.split(":"))) if search_path else (),
        search_is_inherited=_DT_RUNPATH not in last,
        is_program=any(segment[0] == _PT_INTERP for segment in segments),
    )


class PeTables(NamedTuple):
    machine: int
    imports: int  # the address of the import table; 0 if there is none
    sections: list[tuple[int, int, int]]  # offset, address and size


def pe_tables(head: bytes, read: ReadAt) -> PeTables | None:
    (start,) = struct.unpack_from("<L", head, 60)
    signature, machine, count, optional_size = struct.unpack("<4sHH12xH2x", read(start, 24))
    if signature != b"PE\0\0":
        return None
    optional = read(start + 24, optional_size)
    (imports,) = struct.unpack_from("<L", optional, 120 if optional[:2] == b"\x0b\x02" else 104)
    rows = struct.iter_unpack("<12xLLL16x", read(start + 24 + optional_size, 40 * count))
    return PeTables(machine, imports, [(offset, address, size) for address, size, offset in rows])


def _parse_pe(head: bytes, read: ReadAt) -> Binary | None:
    if (tables := pe_tables(head, read)) is None:
        return None
    machine, imports, sections = tables
    table = read(file_offset(imports, sections), 20 * 256) if imports else b""
    needed = []
    for (name,) in struct.iter_unpack("<12xL4x", table[: len(table) // 20 * 20]):
        if not name:
            break
        needed.append(read_string(read, file_offset(name, sections)))
    return Binary("PE", machine, tuple(needed))


def file_offset(address: int, regions: list[tuple[int, int, int]]) -> int:
    for offset, start, size in regions:
        if start <= address < start + size:
            return offset + address - start
    raise ValueError("an address outside the file")


def read_string(read: ReadAt, offset: int) -> str:
    text, ended, _ = read(offset, 256).partition(b"\0")
    if not ended:
        text = read(offset, _MAX_TABLE).partition(b"\0")[0]
    return sys.intern(text.decode("utf-8", "replace"))
