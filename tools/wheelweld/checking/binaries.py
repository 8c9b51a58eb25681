"""What the loader reads in an ELF or PE file, in one shape for both."""

import mmap
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld.buildhooks import native_code
from wheelweld.cuda.fatbins import Fatbin, read_fatbins

ELF_MAGIC = b"\x7fELF"
PE_MAGIC = b"MZ"

_UNDEFINED_SECTION, _LOCAL, _GLOBAL = 0, 0, 1
_WEAK_VERSION, _VERSION_SIZE = 2, 16
_DEVICES = ("EM_CUDA", "EM_AMDGPU", "EM_BPF")
_MOST_SHARING = 64  # of a byte, among the symbols whose names end alike or are the same
_EXECUTABLE = 1
_X86_ISA_NEEDED, _NOTE_HEADER_SIZE, _MOST_PROPERTY_BYTES = 0xC0008002, 16, 4096
# With no word on the stack in a library, glibc makes it executable on these.
_EXECUTABLE_BY_DEFAULT = ("EM_X86_64", "EM_386")


class BinaryError(Exception):
    """The file starts as a binary does, but no loader would take it."""


class Import(NamedTuple):
    """A symbol that must resolve at load time. ELF names the library of versioned ones only."""

    symbol: str
    library: str | None


class Segment(NamedTuple):
    """A part of an ELF file that is mapped into memory."""

    offset: int
    address: int
    alignment: int


@dataclass(frozen=True)
class Binary:
    """`needed` leaves out delay-loaded DLLs, and `imports` their symbols and all weak ones."""

    windows: bool
    machine: str
    needed: tuple[str, ...]
    imports: tuple[Import, ...]
    exports: frozenset[str]
    # Weak definitions among them: the copies of inline functions and templates that it uses.
    weak_exports: frozenset[str] = frozenset()
    soname: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    fatbins: tuple[Fatbin, ...] = ()
    versions: frozenset[tuple[str, str]] = frozenset()  # as in ("libc.so.6", "GLIBC_2.34")
    segments: tuple[Segment, ...] = ()
    executable_stack: bool = False
    has_interpreter: bool = False
    is_native: bool = False  # whether wheelweld saw some of it compiled with -march=native
    x86_64_level: int = 1  # the one that it says it needs, as 3 for x86-64-v3

    @property
    def is_program(self) -> bool:
        """Of an ELF file. A few libraries can be run too."""
        return self.has_interpreter and not (self.soname or self.is_module)

    @cached_property
    def is_module(self) -> bool:
        return any(name.startswith(("PyInit_", "PyInitU_", "PyModExport")) for name in self.exports)


def read_binary(path: Path) -> Binary | None:
    """Read a shared library or program. Objects, cubins and static programs give None."""
    with path.open("rb") as stream:
        is_elf = stream.read(4) == ELF_MAGIC
    try:
        binary = _read_elf(path) if is_elf else _read_pe(path)
    except (BinaryError, MemoryError):
        raise
    except Exception as error:  # Both parsers let damaged input raise nearly anything.
        raise BinaryError(str(error) or type(error).__name__) from error
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        is_native = data.find(native_code.MARK.encode()) >= 0
        return binary and replace(binary, fatbins=tuple(read_fatbins(data)), is_native=is_native)


def _read_elf(path: Path) -> Binary | None:
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        elf = ELFFile(stream)
        if elf["e_type"] not in ("ET_DYN", "ET_EXEC") or elf["e_machine"] in _DEVICES:
            return None
        segments = list(elf.iter_segments())
        if any(s["p_offset"] + s["p_filesz"] > path.stat().st_size for s in segments):
            raise BinaryError("it is cut short")
        dynamic = next((s for s in segments if isinstance(s, DynamicSegment)), None)
        # A file of separate debug information keeps the segment's header and none of its bytes.
        if dynamic is None or not dynamic["p_filesz"]:
            return None
        tags = list(dynamic.iter_tags())

        def values(kind: str) -> tuple[str, ...]:
            return tuple(getattr(tag, kind) for tag in tags if hasattr(tag, kind))

        symbols = list(_elf_symbols(elf, dynamic))
        versions = list(_elf_versions(elf))
        owners = _elf_version_owners(elf, {v["vna_other"]: library for library, v in versions})
        stacks = [s["p_flags"] & _EXECUTABLE for s in segments if s["p_type"] == "PT_GNU_STACK"]
        return Binary(
            windows=False,
            machine=str(elf["e_machine"]),
            needed=values("needed"),
            imports=tuple(
                Import(name, owners.get(index))
                for index, (name, binding, defined) in enumerate(symbols)
                if binding == _GLOBAL and not defined
            ),
            exports=frozenset(
                name for name, binding, defined in symbols if defined and binding != _LOCAL
            ),
            weak_exports=frozenset(
                name
                for name, binding, defined in symbols
                if defined and binding not in (_LOCAL, _GLOBAL)
            ),
            soname=next(iter(values("soname")), None),
            rpath=tuple(entry for text in values("rpath") if text for entry in text.split(":")),
            runpath=tuple(entry for text in values("runpath") if text for entry in text.split(":")),
            versions=frozenset(
                (library, v.name) for library, v in versions if not v["vna_flags"] & _WEAK_VERSION
            ),
            segments=tuple(
                Segment(s["p_offset"], s["p_vaddr"], s["p_align"])
                for s in segments
                if s["p_type"] == "PT_LOAD"
            ),
            executable_stack=any(stacks) if stacks else elf["e_machine"] in _EXECUTABLE_BY_DEFAULT,
            has_interpreter=any(s["p_type"] == "PT_INTERP" for s in segments),
            x86_64_level=_x86_64_level(elf, segments),
        )


def _x86_64_level(elf: Any, segments: Sequence[Any]) -> int:
    """From the note that `gcc -mneeded` and `ld -z x86-64-v3` write, and that glibc enforces."""
    note = next((s for s in segments if s["p_type"] == "PT_GNU_PROPERTY"), None)
    if note is None or elf["e_machine"] != "EM_X86_64":
        return 1
    elf.stream.seek(note["p_offset"])
    data, offset = elf.stream.read(min(note["p_filesz"], _MOST_PROPERTY_BYTES)), _NOTE_HEADER_SIZE
    while offset + 12 <= len(data):
        kind, size, levels = struct.unpack_from("<III", data, offset)
        if kind == _X86_ISA_NEEDED:
            return max(int(levels).bit_length(), 1)  # a bit for each
        offset += 8 + size + -size % 8
    return 1


def _elf_symbols(elf: Any, dynamic: Any) -> Iterator[tuple[str, int, bool]]:
    """Name, binding and whether it is defined, for each dynamic symbol in order."""
    table = next(elf.iter_sections("SHT_DYNSYM"), None)
    if table is None or elf.elfclass != 64:
        bindings = {"STB_LOCAL": _LOCAL, "STB_GLOBAL": _GLOBAL}
        for symbol in dynamic.iter_symbols():
            binding = bindings.get(symbol["st_info"]["bind"], -1)
            yield symbol.name, binding, symbol["st_shndx"] != "SHN_UNDEF"
        return
    # pyelftools takes seconds over the symbols of a library as large as torch's.
    names = section_data(table.stringtable)
    room = _MOST_SHARING * len(names)
    for start, info, section in struct.iter_unpack(f"{_order(elf)}IBxH16x", section_data(table)):
        name = names[start : names.index(0, start)].decode("utf-8", "replace")
        if (room := room - len(name)) < 0:
            raise BinaryError("the names of its symbols overlap")
        yield name, info >> 4, section != _UNDEFINED_SECTION


def _elf_versions(elf: Any) -> Iterator[tuple[str, Any]]:
    """Each version that it needs, with the library's name."""
    for section in elf.iter_sections("SHT_GNU_verneed"):
        room = len(section_data(section)) // _VERSION_SIZE
        for library, versions in section.iter_versions():
            for version in versions:
                if (room := room - 1) < 0:
                    raise BinaryError("its list of symbol versions leads in a circle")
                yield library.name, version


def section_data(section: Any) -> bytes:
    """pyelftools would set aside as much memory as the header claims, or unpack without limit."""
    is_in_file = section["sh_offset"] + section["sh_size"] <= section.elffile.stream_len
    if section.compressed or not is_in_file:
        raise BinaryError(f"its section {section.name} is damaged")
    return bytes(section.data())


def _elf_version_owners(elf: Any, libraries: dict[int, str]) -> dict[int, str]:
    """The library that each versioned import comes from, by the symbol's index."""
    return {
        index: libraries[version]
        for table in map(section_data, elf.iter_sections("SHT_GNU_versym"))
        for index, (version,) in enumerate(struct.iter_unpack(f"{_order(elf)}H", table))
        if version in libraries
    }


def _order(elf: Any) -> str:
    return "<" if elf.little_endian else ">"


def _read_pe(path: Path) -> Binary:
    from pefile import MACHINE_TYPE

    from wheelweld.pe_tables import PeTables

    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        tables = PeTables(data)
        headers = tables.headers
        if any(s.PointerToRawData + s.SizeOfRawData > len(data) for s in headers.sections):
            raise BinaryError("it is cut short")
        dlls = list(tables.imports())
        return Binary(
            windows=True,
            machine=MACHINE_TYPE.get(headers.FILE_HEADER.Machine, "an unknown machine"),
            needed=tuple(dict.fromkeys(dll.name for dll in dlls)),
            imports=tuple(Import(symbol, dll.name) for dll in dlls for symbol in dll.symbols),
            exports=frozenset(tables.exports()),
        )
