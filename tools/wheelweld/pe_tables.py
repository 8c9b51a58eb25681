"""The import and export tables of a Windows binary, to their ends.

pefile reads these too, but takes a long table for malware and drops the rest in silence: of
torch_python.dll it sees 3 DLLs out of 19, and no argument lifts that limit. So it reads the
headers only.
"""

import mmap
import struct
from collections.abc import Iterator
from itertools import count, takewhile
from typing import NamedTuple

import pefile

_EXPORTS, _IMPORTS = 0, 1
_PE32_PLUS = 0x20B


class PeError(ValueError):
    """The file is damaged, or no Windows binary."""


class ImportedDll(NamedTuple):
    name: str
    symbols: list[str]  # one that goes by ordinal is named as in `#7`
    first_slot: int  # where the loader writes their addresses, one after the other


class PeTables:
    """Addresses count from the start of the loaded image. `headers` is pefile's object."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
        try:
            # Handed a file name, pefile would run the garbage collector on closing.
            self.headers = pefile.PE(data=data, fast_load=True)
        except pefile.PEFormatError as error:
            raise PeError(error.value) from error
        self._data = data
        # Rows that all point at one long list or name could keep a reader busy for hours.
        self._bytes_left = 4 * len(data)

    def imports(self) -> Iterator[ImportedDll]:
        is_wide = self.headers.OPTIONAL_HEADER.Magic == _PE32_PLUS
        bits, layout = (64, "<Q") if is_wide else (32, "<I")
        if address := self._address_of(_IMPORTS):
            for lookups, dll, slots in self._until_zero("<I8xII", address):
                symbols = [
                    f"#{entry & 0xFFFF}" if entry >> (bits - 1) else self._text(entry + 2)
                    for (entry,) in self._until_zero(layout, lookups or slots)
                ]
                yield ImportedDll(self._text(dll), symbols, slots)

    def exports(self) -> dict[str, int]:
        """The address of each, by its name, and by its ordinal as in `#7`."""
        if not (address := self._address_of(_EXPORTS)):
            return {}
        first, total, named, targets_at, names_at, indexes_at = self._unpack("<16x6I", address)
        targets = self._unpack(f"<{total}I", targets_at) if total else ()
        names = self._unpack(f"<{named}I", names_at) if named else ()
        indexes = self._unpack(f"<{named}H", indexes_at) if named else ()
        if max(indexes, default=-1) >= total:
            raise PeError("it names an export that it does not have")
        by_name = {self._text(n): targets[i] for n, i in zip(names, indexes, strict=True)}
        return by_name | {f"#{n}": target for n, target in enumerate(targets, first) if target}

    def _address_of(self, table: int) -> int:
        directories = self.headers.OPTIONAL_HEADER.DATA_DIRECTORY
        return int(directories[table].VirtualAddress) if table < len(directories) else 0

    def _until_zero(self, layout: str, address: int) -> Iterator[tuple[int, ...]]:
        rows = (self._unpack(layout, row) for row in count(address, struct.calcsize(layout)))
        return takewhile(any, rows)

    def _unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self._read(self._offset(address), struct.calcsize(layout)))

    def _text(self, address: int) -> str:
        start = self._offset(address)
        return self._read(start, self._data.find(b"\0", start) - start).decode("utf-8", "replace")

    def _offset(self, address: int) -> int:
        try:
            return int(self.headers.get_offset_from_rva(address))
        except pefile.PEFormatError as error:
            raise PeError("a table lies outside the file") from error

    def _read(self, offset: int, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - offset:
            raise PeError("a table lies outside the file")
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise PeError("its tables overlap")
        return self._data[offset : offset + size]
