"""A 64-bit ELF or PE file as the loader would lay it out in memory."""

import io
import struct
from dataclasses import dataclass

from wheelweld.checking.binaries import ELF_MAGIC, section_data

# Far from zero, so that no size or count is taken for an address.
_ELF_BASE = 1 << 40
_RELATIVE_RELOCATIONS = (8, 1027)  # of x86-64 and of AArch64
_MOST_ZEROS = 1 << 25  # between the parts that come from the file


@dataclass(frozen=True)
class Image:
    """`symbols` are the imports, by the address that the loader fills with each."""

    base: int
    memory: bytearray
    symbols: dict[int, str]
    exports: dict[str, int]
    file_size: int

    def holds(self, address: int) -> bool:
        return self.base <= address < self.base + len(self.memory)

    def read(self, address: int, size: int) -> bytes:
        start = address - self.base
        return bytes(self.memory[start : start + size]) if self.holds(address) else b""

    def number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little", signed=True)

    def text(self, address: object) -> str | None:
        """The C string at `address`, if that is an address."""
        if not isinstance(address, int) or not self.holds(address):
            return None
        start = address - self.base
        return self.memory[start : self.memory.find(0, start)].decode("utf-8", "replace")


def load_image(content: bytes) -> Image:
    return _elf_image(content) if content.startswith(ELF_MAGIC) else _pe_image(content)


def _elf_image(content: bytes) -> Image:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.relocation import RelrRelocationSection
    from elftools.elf.sections import SymbolTableSection

    elf = ELFFile(io.BytesIO(content))
    segments = elf.iter_segments("PT_LOAD")
    memory = _lay_out(content, [(s["p_vaddr"], s["p_offset"], s["p_filesz"]) for s in segments])
    image = Image(_ELF_BASE, memory, {}, {}, len(content))
    table = next(elf.iter_sections("SHT_DYNSYM"))
    assert isinstance(table, SymbolTableSection)
    symbols = list(table.iter_symbols())
    image.exports.update({s.name: _ELF_BASE + s["st_value"] for s in symbols if s["st_value"]})
    for section in elf.iter_sections("SHT_RELA"):
        for place, kind, symbol, addend in struct.iter_unpack("<QIIq", section_data(section)):
            if kind in _RELATIVE_RELOCATIONS:
                struct.pack_into("<q", memory, place, _ELF_BASE + addend)
            else:
                image.symbols[_ELF_BASE + place] = symbols[symbol].name
    for section in elf.iter_sections("SHT_RELR"):
        assert isinstance(section, RelrRelocationSection)
        for place in (relocation["r_offset"] for relocation in section.iter_relocations()):
            struct.pack_into("<q", memory, place, _ELF_BASE + image.number(_ELF_BASE + place))
    return image


def _pe_image(content: bytes) -> Image:
    from wheelweld.pe_tables import PeTables

    tables = PeTables(content)
    base, sections = tables.headers.OPTIONAL_HEADER.ImageBase, tables.headers.sections
    pieces = [(s.VirtualAddress, s.get_PointerToRawData_adj(), s.SizeOfRawData) for s in sections]
    symbols = {
        base + dll.first_slot + 8 * index: symbol
        for dll in tables.imports()
        for index, symbol in enumerate(dll.symbols)
    }
    exports = {name: base + address for name, address in tables.exports().items()}
    return Image(base, _lay_out(content, pieces), symbols, exports, len(content))


def _lay_out(content: bytes, pieces: list[tuple[int, int, int]]) -> bytearray:
    """`pieces` are each an address, an offset in `content` and a size."""
    end = max(address + size for address, _, size in pieces)
    if end > len(content) + _MOST_ZEROS or sum(size for *_, size in pieces) > 2 * len(content):
        raise ValueError("it is too large in memory")
    memory = bytearray(end)
    for address, offset, size in pieces:
        piece = content[offset : offset + size]
        memory[address : address + len(piece)] = piece
    return memory
