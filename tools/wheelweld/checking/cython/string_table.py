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

from wheelweld.checking.cython.image import Image

_IN_EVERY_MODULE = b"__main__"
_NAME = re.compile(rb"(?!\d)\w+(?:\[(?:[^\0\[\]]|\[[^\0\[\]]*\])*\])?")  # as in `f[double[:]]`
_SIGNATURES = re.compile(rb"[ -~][\0 -~]*")
_POINTER_SIZE = 8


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
            if _IN_EVERY_MODULE in table:
                return table
    plain = re.search(_IN_EVERY_MODULE + rb"[^\0]", image.memory)
    return bytes(memory[plain.start() :]) if plain else b""


def symbol_lists(table: bytes, lengths: dict[int, int]) -> dict[int, SymbolList]:
    """The lists, by the variable that holds each. `lengths` are those of their signatures.

    The variables are an array, in the order of the table. A list that is not found is left out.
    """
    found, position = [], 0
    for variable, length in sorted(lengths.items()):
        if not (place := _next_list(table, position, length)):
            break
        found.append((variable, place))
        position = place.last_name + 1
    lists = {}
    for index, (variable, place) in enumerate(found):
        following = found[index + 1] if index + 1 < len(found) else None
        rest = table[place.last_name : following[1].start if following else None]
        name = _leading_name(rest)
        last = [name]
        if not following or following[0] != variable + _POINTER_SIZE:
            # Constants are sorted, so whatever follows this one cannot sort before it.
            cuts = () if name.endswith("]") else range(len(name) - 1, 0, -1)
            last += [name[:cut] for cut in cuts if rest[cut:] > place.signatures[0].encode()]
        lists[variable] = SymbolList(place.signatures, place.names, last)
    return lists


@dataclass(frozen=True)
class _Place:
    start: int
    signatures: list[str]
    names: list[str]
    last_name: int


def _next_list(table: bytes, position: int, length: int) -> _Place | None:
    while (first_end := table.find(0, position)) >= 0:
        # The signatures end at this NUL or a later one. The first of several would pass for a list.
        ends = [
            end for end in range(first_end, first_end + length) if table[end : end + 1] == b"\0"
        ]
        for end in reversed(ends):
            start = end + 1 - length
            if start >= position and (place := _list_at(table, start, end)):
                return place
        position = first_end + 1
    return None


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
            yield zlib.decompressobj().decompress(packed)
        elif bytes(packed[:3]) == b"BZh":
            yield bz2.BZ2Decompressor().decompress(packed)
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
