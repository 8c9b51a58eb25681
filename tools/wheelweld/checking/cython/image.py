"""A 64-bit ELF or PE file as the loader would lay it out in memory."""

import io
import struct
from dataclasses import dataclass

from wheelweld.checking.binaries import ELF_MAGIC

# Far from zero, so that no size or count is taken for an address.
_ELF_BASE = 1 << 40
_RELATIVE_RELOCATIONS = (8, 1027)  # of x86-64 and of AArch64
_LARGEST = 1 << 31


@dataclass(frozen=True)
class Image:
    """`symbols` are the imports, by the address that the loader fills with each."""

    base: int
    memory: bytearray
    symbols: dict[int, str]
    exports: dict[str, int]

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
    memory = _lay_out([(s["p_vaddr"], s.data()) for s in elf.iter_segments("PT_LOAD")])
    image = Image(_ELF_BASE, memory, {}, {})
    table = next(elf.iter_sections("SHT_DYNSYM"))
    assert isinstance(table, SymbolTableSection)
    symbols = list(table.iter_symbols())
    image.exports.update({s.name: _ELF_BASE + s["st_value"] for s in symbols if s["st_value"]})
    for section in elf.iter_sections("SHT_RELA"):
        for place, kind, symbol, addend in struct.iter_unpack("<QIIq", section.data()):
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
    import pefile

    pe = pefile.PE(data=content, fast_load=True)
    pe.parse_data_directories(
        [pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{name}"] for name in ("IMPORT", "EXPORT")]
    )
    base = pe.OPTIONAL_HEADER.ImageBase
    imports = (item for dll in pe.DIRECTORY_ENTRY_IMPORT for item in dll.imports if item.name)
    exports = (item for item in pe.DIRECTORY_ENTRY_EXPORT.symbols if item.name)
    return Image(
        base,
        _lay_out([(section.VirtualAddress, section.get_data()) for section in pe.sections]),
        {item.address: item.name.decode() for item in imports},
        {item.name.decode(): base + item.address for item in exports},
    )


def _lay_out(pieces: list[tuple[int, bytes]]) -> bytearray:
    size = max(start + len(content) for start, content in pieces)
    if size > _LARGEST:
        raise ValueError("it is too large")
    memory = bytearray(size)
    for start, content in pieces:
        memory[start : start + len(content)] = content
    return memory
