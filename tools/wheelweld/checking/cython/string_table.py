"""The one string in which Cython 3.2 and later keep a module's constants, often compressed.

Each list of imports or exports is one constant: the signatures, then the names, with NUL between
them, and with an empty signature for "the same again". Nothing parts one constant from the next.
"""

import bz2
import re
import zlib
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice

from wheelweld.checking.cython.image import Image

IN_EVERY_MODULE = b"__main__"
_IN_BRACKETS = rb"[^\0\[\]\x80-\xff]"
# As in `f[double[:]]`.
_NAME = re.compile(rb"(?!\d)\w+(?:\[(?:%s|\[%s*\])*\])?" % (_IN_BRACKETS, _IN_BRACKETS))
_SIGNATURES = re.compile(rb"[ -~][\0 -~]*")
_NOT_NUL = re.compile(rb"[^\0]")
_LARGEST_TABLE = 1 << 26
_POINTER_SIZE = 8
_PLACES_TRIED = 8
_OBJECT_FORMAT = "O"  # a constant of buffer code, in modules that may not tell their Cython version


@dataclass(frozen=True)
class SymbolList:
    """`last` are the ways to read its last name, which runs into what follows, longest first."""

    signatures: list[str]
    names: list[str]
    last: list[str]

    def by_name(self, known: Container[str]) -> dict[str, str]:
        last = next((name for name in self.last if name in known), self.last[0])
        return dict(zip([*self.names, last], self.signatures, strict=True))


def find_string_table(image: Image, addresses: Iterable[int], sizes: Iterable[int]) -> bytes:
    """The table, if it is at one of `addresses` and unpacks to one of `sizes`, or is not packed."""
    memory = memoryview(image.memory)
    for address in sorted(addresses):
        for table in _unpacked(memory[address - image.base :], sizes):
            if IN_EVERY_MODULE in table:
                return table
    plain = re.search(IN_EVERY_MODULE + rb"[^\0]", image.memory)
    return bytes(memory[plain.start() :]) if plain else b""


def symbol_lists(table: bytes, lengths: dict[int, int], is_sorted: bool) -> dict[int, SymbolList]:
    """The lists, by the variable that holds each. `lengths` are those of their signatures.

    The variables are an array, in the order of the table. Gives none unless all are found.
    """
    variables = sorted(lengths)
    places = _place_all(table, lengths, strict=True) or _place_all(table, lengths, strict=False)
    if not places:
        return {}
    found = list(zip(variables, places, strict=True))
    lists = {}
    for index, (variable, place) in enumerate(found):
        following = found[index + 1] if index + 1 < len(found) else None
        rest = table[place.last_name : following[1].start if following else None]
        name = _leading_name(rest)
        last = [name]
        if not following or following[0] != variable + _POINTER_SIZE:
            last += _shorter_names(name, rest, place, is_sorted)
        lists[variable] = SymbolList(place.signatures, place.names, last)
    return lists


def _shorter_names(name: str, rest: bytes, place: "_Place", is_sorted: bool) -> list[str]:
    """The starts of `name` after which another constant could begin, longest first."""
    if name.endswith("]"):
        return []
    first = place.signatures[0].encode()
    return [
        name[:cut]
        for cut in range(len(name) - 1, 0, -1)
        if rest[cut:] > first
        or name[cut:] == _OBJECT_FORMAT
        or (not is_sorted and name[cut].isupper())
    ]


def is_table_sorted(image: Image) -> bool:
    """Cython 3.2 leaves the constants that look like identifiers out of the order."""
    return b"_cython_3_2" not in image.memory


@dataclass(frozen=True)
class _Place:
    start: int
    signatures: list[str]
    names: list[str]
    last_name: int


def _place_all(table: bytes, lengths: dict[int, int], strict: bool) -> list[_Place] | None:
    """Other text can pass for a list, so a place is given up if the later lists then have none.

    If `strict`, so is one whose last name is the start of a signature that belongs to no list.
    """
    variables = sorted(lengths)

    @cache
    def from_here(index: int, position: int, latest: int) -> list[_Place] | None:
        variable, following = variables[index], variables[index + 1 : index + 2]
        for place in islice(_places(table, position, lengths[variable]), _PLACES_TRIED):
            if place.start > latest:
                continue
            end = place.last_name + len(_leading_name(table[place.last_name :]))
            runs_into_list = following == [variable + _POINTER_SIZE] or (
                strict and table[end : end + 2] in (b" (", b" *")
            )
            if not following:
                if not runs_into_list:
                    return [place]
            elif rest := from_here(
                index + 1, place.last_name + 1, end if runs_into_list else len(table)
            ):
                return [place, *rest]
        return None

    return from_here(0, 0, len(table)) if variables else None


def _places(table: bytes, position: int, length: int) -> Iterator[_Place]:
    if length <= 0:
        return
    while (first_end := table.find(0, position)) >= 0:
        # The signatures end at this NUL or a later one. The first of several would pass for a list.
        # They begin with text, so before this one.
        earliest, latest = position + length - 1, first_end + length - 1
        end = table.rfind(0, earliest, latest)
        while end >= 0:
            if place := _list_at(table, end + 1 - length, end):
                yield place
            end = table.rfind(0, earliest, end)
        text = _NOT_NUL.search(table, first_end)
        position = text.start() if text else len(table)


def _list_at(table: bytes, start: int, end: int) -> _Place | None:
    if not _SIGNATURES.fullmatch(table, start, end):
        return None
    written = table[start:end].decode().split("\0")
    names, position = [], end + 1
    for _ in written[1:]:
        name = _NAME.match(table, position)
        if not name or table[name.end() : name.end() + 1] != b"\0":
            return None
        names.append(name[0].decode())
        position = name.end() + 1
    signatures = written[:1]
    for signature in written[1:]:
        signatures.append(signature or signatures[-1])
    is_list = _NAME.match(table, position) and signatures == sorted(signatures)
    return _Place(start, signatures, names, position) if is_list else None


def _leading_name(text: bytes) -> str:
    return name[0].decode() if (name := _NAME.match(text)) else ""


def _unpacked(packed: memoryview, sizes: Iterable[int]) -> Iterator[bytes]:
    with suppress(zlib.error, OSError):
        if bytes(packed[:1]) == b"\x78":
            yield zlib.decompressobj().decompress(packed, _LARGEST_TABLE)
        elif bytes(packed[:3]) == b"BZh":
            yield bz2.BZ2Decompressor().decompress(packed, _LARGEST_TABLE)
    for size in sizes:
        with suppress(StopIteration, ValueError):
            yield _lzss(iter(packed), size)


def _lzss(packed: Iterator[int], size: int) -> bytes:
    """Undo Cython's own compression, for which it has no decoder in Python.

    A byte of flags tells, for each of eight items, a plain byte from a repeat of earlier text. A
    repeat gives its length and how far back it ends, in one of three forms.
    """
    text, flags = bytearray(), 1
    while len(text) < size:
        if flags == 1:
            flags = next(packed) | 0x100
        if flags & 1:
            text.append(next(packed))
        else:
            first, second = next(packed), next(packed)
            if first < 0x80:
                gap, length = first, second
            elif second < 0x80:
                gap, length = first + (second >> 5 << 7), second & 0x1F
            else:
                gap, length = first + (second - 0x80 << 7), next(packed)
            start = len(text) - gap - length - 3
            if start < 0:
                raise ValueError("it repeats text from before its start")
            text += text[start : len(text) - gap]
        flags >>= 1
    return bytes(text)
