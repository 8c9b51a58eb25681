"""What the loader reads in an ELF or PE file, in one shape for both."""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple, cast

from wheelweld.cuda.fatbins import Fatbin, read_fatbins

ELF_MAGIC = b"\x7fELF"
PE_MAGIC = b"MZ"

_UNDEFINED_SECTION, _LOCAL, _GLOBAL = 0, 0, 1
_WEAK_VERSION = 2
_DEVICES = ("EM_CUDA", "EM_AMDGPU", "EM_BPF")


class BinaryError(Exception):
    """The file starts as a binary does, but no loader would take it."""


class Import(NamedTuple):
    """A symbol that must resolve at load time. ELF names the library of versioned ones only."""

    symbol: str
    library: str | None


@dataclass(frozen=True)
class Binary:
    """`needed` leaves out delay-loaded DLLs, and `imports` their symbols and all weak ones."""

    windows: bool
    machine: str
    needed: tuple[str, ...]
    imports: tuple[Import, ...]
    exports: frozenset[str]
    soname: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    fatbins: tuple[Fatbin, ...] = ()
    versions: frozenset[tuple[str, str]] = frozenset()  # as in ("libc.so.6", "GLIBC_2.34")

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
        return binary and replace(binary, fatbins=tuple(read_fatbins(data)))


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
        versions = [
            (library.name, version)
            for section in elf.iter_sections("SHT_GNU_verneed")
            for library, versions in cast(Any, section).iter_versions()
            for version in versions
        ]
        owners = _elf_version_owners(elf, {v["vna_other"]: library for library, v in versions})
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
            soname=next(iter(values("soname")), None),
            rpath=tuple(entry for text in values("rpath") if text for entry in text.split(":")),
            runpath=tuple(entry for text in values("runpath") if text for entry in text.split(":")),
            versions=frozenset(
                (library, v.name) for library, v in versions if not v["vna_flags"] & _WEAK_VERSION
            ),
        )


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
    names = table.stringtable.data()
    for start, info, section in struct.iter_unpack(f"{_order(elf)}IBxH16x", table.data()):
        name = names[start : names.index(0, start)].decode("utf-8", "replace")
        yield name, info >> 4, section != _UNDEFINED_SECTION


def _elf_version_owners(elf: Any, libraries: dict[int, str]) -> dict[int, str]:
    """The library that each versioned import comes from, by the symbol's index."""
    return {
        index: libraries[version]
        for section in elf.iter_sections("SHT_GNU_versym")
        for index, (version,) in enumerate(struct.iter_unpack(f"{_order(elf)}H", section.data()))
        if version in libraries
    }


def _order(elf: Any) -> str:
    return "<" if elf.little_endian else ">"


def _read_pe(path: Path) -> Binary:
    import pefile

    # Handed a file name, pefile would run the garbage collector on closing: most of its time.
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pe = pefile.PE(data=data, fast_load=True)
        if any(s.PointerToRawData + s.SizeOfRawData > len(data) for s in pe.sections):
            raise BinaryError("it is cut short")
        tables = _PeTables(pe, data)
        libraries = list(tables.imports())
        return Binary(
            windows=True,
            machine=pefile.MACHINE_TYPE.get(pe.FILE_HEADER.Machine, "an unknown machine"),
            needed=tuple(dict.fromkeys(dll for dll, _ in libraries)),
            imports=tuple(Import(name, dll) for dll, names in libraries for name in names),
            exports=frozenset(tables.exports()),
        )


class _PeTables:
    """The import and export tables. A symbol that goes by ordinal is named as in `#7`.

    pefile reads these too, but takes a long table for malware and drops the rest in silence:
    of torch_python.dll it sees 3 DLLs out of 19, and no argument lifts that limit.
    """

    _EXPORTS, _IMPORTS = 0, 1
    _PE32_PLUS = 0x20B

    def __init__(self, pe: Any, data: mmap.mmap) -> None:
        self._pe = pe
        self._data = data

    def imports(self) -> Iterator[tuple[str, list[str]]]:
        bits, layout = (
            (64, "<Q") if self._pe.OPTIONAL_HEADER.Magic == self._PE32_PLUS else (32, "<I")
        )
        if address := self._address_of(self._IMPORTS):
            for lookups, dll, slots in self._until_zero("<I8xII", address):
                names = [
                    f"#{entry & 0xFFFF}" if entry >> (bits - 1) else self._text(entry + 2)
                    for (entry,) in self._until_zero(layout, lookups or slots)
                ]
                yield self._text(dll), names

    def exports(self) -> Iterator[str]:
        if address := self._address_of(self._EXPORTS):
            base, function_count, name_count, functions, names = self._unpack("<16x5I", address)
            yield from map(self._text, self._unpack(f"<{name_count}I", names) if name_count else ())
            slots = self._unpack(f"<{function_count}I", functions) if function_count else ()
            yield from (f"#{ordinal}" for ordinal, used in enumerate(slots, base) if used)

    def _address_of(self, table: int) -> int:
        directories = self._pe.OPTIONAL_HEADER.DATA_DIRECTORY
        return int(directories[table].VirtualAddress) if table < len(directories) else 0

    def _unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack_from(layout, self._data, self._pe.get_offset_from_rva(address))

    def _until_zero(self, layout: str, address: int) -> Iterator[tuple[int, ...]]:
        rows = (self._unpack(layout, row) for row in count(address, struct.calcsize(layout)))
        return takewhile(any, rows)

    def _text(self, address: int) -> str:
        start = self._pe.get_offset_from_rva(address)
        return self._data[start : self._data.find(b"\0", start)].decode("utf-8", "replace")
