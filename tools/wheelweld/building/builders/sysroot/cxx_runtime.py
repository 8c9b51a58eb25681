"""Having a new gcc link against no more of its run-time libraries than an old system has.

A static libstdc++ would have its own streams, locales and exception state beside torch's, and the
new shared one is not on the user's machine. So, as in the manylinux image, a binary takes all that
it can from the shared library, and only the newer functions from an archive.
"""

import io
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from wheelweld import process
from wheelweld.checking.system import beyond_tag
from wheelweld.environments.scratch import scratch_folder
from wheelweld.files import write_text

_SYMBOL = struct.Struct("<IBBHQQ")
_LOCAL, _GLOBAL, _UNDEFINED, _HIDDEN = 0, 1, 0, 2
_VERSION_INDEX, _NOT_FOR_LINKING = 0x7FFF, 0x8000

# They hold state of which a process must have one copy. A link that needs one of them fails.
_STATEFUL = {
    "eh_alloc.o",
    "eh_globals.o",
    "eh_term_handler.o",
    "eh_unex_handler.o",
    "globals_io.o",
    "ios_init.o",
    "locale_init.o",
    "new_handler.o",
    "system_error.o",
}
# Since gcc 13, <iostream> counts on the library to set up std::cout. An old library does not.
_STREAMS_INIT = """
#include <ios>
namespace std { __attribute__((visibility("hidden"))) void ios_base_library_init() {} }
static std::ios_base::Init streams __attribute__((init_priority(101)));
"""
STATIC_REFUSAL = "a static libstdc++ cannot share exceptions and streams with other libraries"


class _Symbol(NamedTuple):
    name_offset: int
    info: int  # binding and type
    visibility: int
    section: int
    value: int
    size: int


def restrict(folder: Path, programs: Path, platform_tag: str) -> None:
    """Change the libraries in gcc's own `folder`, to give binaries that suit `platform_tag`."""
    _hide_newer_symbols(folder / "libgcc_s.so.1", platform_tag)  # libgcc.a follows it in a link
    shared = _hide_newer_symbols((folder / "libstdc++.so.6").resolve(), platform_tag)
    _make_nonshared(folder, programs, shared)
    write_text(folder / "libstdc++.so", "GROUP(libstdc++.so.6 libstdc++_nonshared.a)\n")
    for archive in ("libstdc++.a", "libsupc++.a"):
        write_text(folder / archive, f'ASSERT(0, "error: {STATIC_REFUSAL}")\n')


def _hide_newer_symbols(library: Path, platform_tag: str) -> set[bytes]:
    """Leave each symbol only its newest allowed version to link to. Returns those that have one."""
    data = bytearray(library.read_bytes())
    elf = ELFFile(io.BytesIO(data))
    (definitions,) = elf.iter_sections("SHT_GNU_verdef")
    versions = {entry["vd_ndx"]: next(names).name for entry, names in definitions.iter_versions()}  # type: ignore[attr-defined]
    allowed = {index for index, name in versions.items() if not beyond_tag(platform_tag, [name])}
    (table,) = elf.iter_sections("SHT_GNU_versym")
    indexes = list(memoryview(table.data()).cast("H"))
    candidates = defaultdict(list)
    for number, (_, name, symbol) in enumerate(_symbols(elf, "SHT_DYNSYM")):
        index = indexes[number] & _VERSION_INDEX
        if symbol.section != _UNDEFINED and index in versions:
            indexes[number] |= _NOT_FOR_LINKING
            if index in allowed:
                candidates[name].append((index, number))  # later versions have higher indexes
    for index, number in map(max, candidates.values()):
        indexes[number] = index
    struct.pack_into(f"<{len(indexes)}H", data, table["sh_offset"], *indexes)
    library.write_bytes(data)
    return set(candidates)


def _make_nonshared(folder: Path, programs: Path, shared: set[bytes]) -> None:
    """libstdc++.a with no definition that the shared library has, and with the rest hidden."""
    with scratch_folder() as scratch:
        process.run([programs / "strip", "-g", "-o", "all.a", folder / "libstdc++.a"], cwd=scratch)
        process.run([programs / "ar", "x", "all.a"], cwd=scratch)
        members = sorted(scratch.glob("*.o"))
        private = {name for member in members for name in _defined_in(member)} - shared
        members = [member for member in members if member.name not in _STATEFUL]
        for member in members:
            _defer_to_shared(member, shared, private)
        command: process.Command = [programs / "g++", "-O2", "-fPIC", "-xc++", "-c", "-"]
        env = {"PATH": os.defpath}  # the user's CPATH and the like would reach every release
        process.run([*command, "-o", "streams_init.o"], cwd=scratch, env=env, stdin=_STREAMS_INIT)
        archive = folder / "libstdc++_nonshared.a"
        process.run([programs / "ar", "rcsD", archive, "streams_init.o", *members], cwd=scratch)


def _defined_in(member: Path) -> Iterator[bytes]:
    for _, name, symbol in _symbols(ELFFile(io.BytesIO(member.read_bytes())), "SHT_SYMTAB"):
        if symbol.info >> 4 != _LOCAL and symbol.section != _UNDEFINED:
            yield name


def _defer_to_shared(member: Path, shared: set[bytes], private: set[bytes]) -> None:
    """The linker then drops the code that has lost its name, as nothing refers to it."""
    data = bytearray(member.read_bytes())
    for offset, name, symbol in _symbols(ELFFile(io.BytesIO(data)), "SHT_SYMTAB"):
        if symbol.info >> 4 == _LOCAL:
            continue
        if name in shared:
            info = _GLOBAL << 4 | symbol.info & 0xF
            _SYMBOL.pack_into(data, offset, symbol.name_offset, info, 0, _UNDEFINED, 0, 0)
        elif name in private:
            _SYMBOL.pack_into(data, offset, *symbol._replace(visibility=_HIDDEN))
    member.write_bytes(data)


def _symbols(elf: ELFFile, kind: str) -> Iterator[tuple[int, bytes, _Symbol]]:
    """Each with its place in the file, and its name."""
    for table in elf.iter_sections(kind):
        names = elf.get_section(table["sh_link"]).data()
        for number, symbol in enumerate(map(_Symbol._make, _SYMBOL.iter_unpack(table.data()))):
            name = names[symbol.name_offset : names.index(0, symbol.name_offset)]
            yield table["sh_offset"] + number * _SYMBOL.size, name, symbol
