"""The binaries in a wheel, told by their contents: their platform, CUDA major and kernels.

Each member streams past once. What was found is cached, so an edit reads only what it changed.
"""

import posixpath
import struct
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from merge_wheels._read.archive import Archive, Member
from merge_wheels._read.binaries import parse_binary
from wheelweld import __version__, memos
from wheelweld.buildhooks import native_code
from wheelweld.building.spec import BuildSpec, CachePolicy
from wheelweld.cuda.fatbins import FATBIN_START, ReadAt, fatbins_at, majors_of_cubin
from wheelweld.cuda.gpus import Majors
from wheelweld.cuda.libraries import outside_library
from wheelweld.environments.cache import cache_folder, locked, mark_used
from wheelweld.wheels import merger_errors

GPU = "gpu"  # the platform of a cubin or fatbin, which the driver loads on any system

_ELF, _PE, _STATIC_LIBRARY = b"\x7fELF", b"MZ", b"!<arch>\n"
_EM_CUDA = 190
_ELF_PLATFORMS = {62: "linux-64", 183: "linux-aarch64", _EM_CUDA: GPU}
_COFF_PLATFORMS = {0x8664: "win-64"}
_ARCHIVE_HEADER = struct.Struct("16s32x10s2x")  # a member's name and size
_IN_MEMORY = 2**23  # a larger binary is unpacked into a temporary file

# The static runtime has this message, and the names of all its functions, even when stripped.
_RUNTIME_MESSAGE = b"\0CUDA driver version is insufficient for CUDA runtime version\0"
_RUNTIME_FUNCTIONS = {
    b"\0cudaGetDeviceProperties_v2\0": Majors(12, 12),
    b"\0cudaDeviceGetHostAtomicCapabilities\0": Majors(13, None),
}
_NATIVE = native_code.MARK.encode()
_MARKERS = (FATBIN_START, _NATIVE, _RUNTIME_MESSAGE, *_RUNTIME_FUNCTIONS)


class Tie(NamedTuple):
    """Something in a binary that belongs to some CUDA majors alone."""

    what: str  # as in "needs libnvrtc.so.12"
    majors: Majors
    is_built_in: bool  # it then needs only a driver, and every newer one will do


class Binary(NamedTuple):
    platform: str | None  # a name in PLATFORMS, or GPU; None for any other system or processor
    needed: list[str]  # the file names of the shared libraries that it links
    ties: list[Tie]
    fatbins: list[list[str]]  # the architectures of each, as in sm_90a; alike ones are there once
    is_native: bool = False  # whether it has code that was compiled with -march=native


def read_binaries(wheel: Path) -> dict[str, Binary]:
    """By their paths in the wheel."""
    return _read(wheel, {})[0]


def cached_binaries(spec: BuildSpec, wheel: Path, policy: CachePolicy) -> dict[str, Binary]:
    """The same, without reading a member that the spec's last wheel had too."""
    if not policy.enabled:
        return read_binaries(wheel)
    entry = cache_folder("binaries") / memos.cache_key(spec.package.path, spec.label, spec.python)
    mark_used(entry)
    known = memos.load(entry / "members.json", _decode) if policy.steps else None
    binaries, by_content = _read(wheel, known or {})
    if by_content != known:
        with locked(entry):
            memos.save(entry / "members.json", {__version__: by_content})
    return binaries


def _decode(memo: Any) -> dict[str, Binary | None]:
    def binary(platform: str | None, needed: list[str], ties: Any, *rest: Any) -> Binary:
        decoded = [Tie(what, Majors(*majors), built_in) for what, majors, built_in in ties]
        return Binary(platform, needed, decoded, *rest)

    return {key: fields and binary(*fields) for key, fields in memo[__version__].items()}


def _read(
    wheel: Path, known: dict[str, Binary | None]
) -> tuple[dict[str, Binary], dict[str, Binary | None]]:
    """The binaries by path, and every member by its cache key."""
    binaries, by_content = {}, {}
    with merger_errors("the build made a bad wheel"), Archive(wheel) as archive:
        for member in archive.members():
            key = f"{member.crc:x} {member.size} {member.name}"
            by_content[key] = binary = known[key] if key in known else _read_member(member)
            if binary:
                binaries[member.name] = binary
    return binaries, by_content


def _read_member(member: Member) -> Binary | None:
    chunks = member.chunks()
    head = next(chunks, b"")
    if not head.startswith((_ELF, _PE, _STATIC_LIBRARY, FATBIN_START)):
        return None
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as file:

        def unpacked() -> Iterator[bytes]:
            for chunk in chain([head], chunks):
                file.write(chunk)
                yield chunk

        def read(offset: int, size: int) -> bytes:
            file.seek(min(offset, member.size))
            return file.read(size)

        found = _find_markers(unpacked())
        platform: str | None
        ties, needed = list[Tie](), list[str]()
        if head.startswith(FATBIN_START):
            platform = GPU
        elif head.startswith(_STATIC_LIBRARY):
            platform = _platform_of_static_library(read)
        elif parsed := parse_binary(read):
            platforms = _ELF_PLATFORMS if parsed.format == "ELF" else _COFF_PLATFORMS
            platform = platforms.get(parsed.machine)
            needed = [posixpath.basename(name) for name in parsed.needed]
            ties += _library_ties(posixpath.basename(parsed.soname or member.name), needed)
        else:
            return None
        fatbins = fatbins_at(found[FATBIN_START], read, member.size)

    runtimes = [majors for name, majors in _RUNTIME_FUNCTIONS.items() if found[name]]
    # With both names, one is a string that the package's own code looks up.
    if found[_RUNTIME_MESSAGE] and len(runtimes) == 1:
        ties.append(Tie("has the static runtime", runtimes[0], is_built_in=True))
    compilers = [image.made_by for fatbin in fatbins for image in fatbin.images]
    if platform == GPU and head.startswith(_ELF):
        compilers.append(majors_of_cubin(head))
    for majors in dict.fromkeys(filter(None, compilers)):
        ties.append(Tie("has kernels from the nvcc", majors, is_built_in=True))
    whole = (fatbin.images for fatbin in fatbins if not fatbin.unread)  # `check` reports the rest
    architectures = dict.fromkeys(tuple(sorted({i.architecture for i in f})) for f in whole)
    kernels = [list(map(str, held)) for held in architectures]
    return Binary(platform, needed, ties, kernels, bool(found[_NATIVE]))


def _find_markers(chunks: Iterable[bytes]) -> dict[bytes, list[int]]:
    """The offsets of each of the markers."""
    found: dict[bytes, list[int]] = {marker: [] for marker in _MARKERS}
    overlap, seam, passed = max(map(len, _MARKERS)), b"", 0
    for chunk in chunks:
        window = seam + chunk
        for marker, offsets in found.items():
            position = max(0, len(seam) - len(marker) + 1)  # an earlier one ends in the seam
            while (position := window.find(marker, position)) >= 0:
                offsets.append(passed - len(seam) + position)
                position += 1
        seam, passed = window[-overlap:], passed + len(chunk)
    return found


def _library_ties(own_name: str, needed: Iterable[str]) -> Iterator[Tie]:
    for verb, name in [("is", own_name), *(("needs", name) for name in needed)]:
        if (library := outside_library(name)) and library.majors:
            majors = Majors(min(library.majors), max(library.majors))
            yield Tie(f"{verb} {name},", majors, is_built_in=False)


def _platform_of_static_library(read: ReadAt) -> str | None:
    """That of its first object file. An archive of other files, as a .deb is, has none."""
    offset = len(_STATIC_LIBRARY)
    while len(header := read(offset, _ARCHIVE_HEADER.size)) == _ARCHIVE_HEADER.size:
        name, digits = _ARCHIVE_HEADER.unpack(header)
        if not digits.strip().isdigit():
            return None
        offset += _ARCHIVE_HEADER.size
        is_index = name.startswith(b"/") and not name[1:2].isdigit()
        if not is_index:
            start = read(offset, 20)
            if start.startswith(_ELF):
                return _ELF_PLATFORMS.get(int.from_bytes(start[18:], "little"))
            # An import or a /bigobj object has another header than a plain COFF one.
            machine = start[6:8] if start.startswith(b"\0\0\xff\xff") else start[:2]
            if platform := _COFF_PLATFORMS.get(int.from_bytes(machine, "little")):
                return platform
        offset += int(digits) + int(digits) % 2
    return None
