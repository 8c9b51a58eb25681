"""Checking every member against its CRC and its RECORD hash, on all cores."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from merge_wheels._errors import Faults, MergeError
from merge_wheels._read.archive import Member
from merge_wheels._read.binaries import MAGIC, Binary, parse_binary
from merge_wheels._read.checksums import digest_text
from merge_wheels._read.modules import init_symbols

_MAX_THREADS = 16  # each holds a few chunks, and by now the disk sets the pace
# Below this size the work is mostly Python, and threads would only fight over the GIL.
_WORTH_A_THREAD = 48 * 2**10

_Task = TypeVar("_Task")


def verify(members: Iterable[Member], faults: Faults) -> None:
    """Check `members`, and fill in their SHA-256 `digest` and their `binary`."""
    ordered = sorted((member for member in members if member.digest), key=attrgetter("digest"))
    ordered.sort(key=attrgetter("name"))
    ordered.sort(key=attrgetter("size"), reverse=True)  # so that no core ends on a long one alone
    found: list[str] = []

    def check(alike: list[Member]) -> None:
        sound = None
        for member in alike:
            try:
                if sound and _same_packed(member, sound):
                    member.become_twin_of(sound)
                else:
                    _check(member)
                    sound = member
            except MergeError as error:
                found.extend(error.faults)

    def tasks(chosen: Iterable[Member]) -> Iterator[list[Member]]:
        return (list(alike) for _, alike in groupby(chosen, attrgetter("name", "digest")))

    _in_parallel(
        check,
        shared=tasks(member for member in ordered if member.size >= _WORTH_A_THREAD),
        alone=tasks(member for member in ordered if member.size < _WORTH_A_THREAD),
    )
    faults += sorted(found)


def _same_packed(one: Member, other: Member) -> bool:
    """Whether the two are the same bytes in the zip, so that one check serves for both."""
    return (
        (one.method, one.crc, one.size, one.packed_size)
        == (other.method, other.crc, other.size, other.packed_size)
    ) and all(map(bytes.__eq__, one.packed_chunks(), other.packed_chunks()))


def _check(member: Member) -> None:
    algorithm = member.digest.partition("=")[0]
    hashers = {name: getattr(hashlib, name)() for name in {algorithm, "sha256"}}
    binary = scan(member, init_symbols(member.name), [h.update for h in hashers.values()])
    if digest_text(hashers[algorithm]) != member.digest:
        raise member.damaged("does not match its hash in RECORD")
    if algorithm != "sha256":
        member.digest = digest_text(hashers["sha256"])
    member.binary = _shared(binary)


def scan(
    member: Member, symbols: Sequence[bytes], observers: Sequence[Callable[[bytes], None]] = ()
) -> Binary | None:
    """Read `member` once, past `observers`. Any of `symbols` makes it an extension module."""
    has_init = False

    def observed() -> Iterator[bytes]:
        nonlocal has_init
        seam = b""
        for chunk in member.chunks():
            for observer in observers:
                observer(chunk)
            if symbols and not has_init:
                seam += chunk[:512]
                has_init = any(symbol in chunk or symbol in seam for symbol in symbols)
                seam = chunk[-512:]
            yield chunk

    stream = observed()
    contents = _Contents(member, stream)
    binary = parse_binary(contents.read_at) if contents.head.startswith(MAGIC) else None
    for _ in stream:
        pass
    return (binary or Binary(""))._replace(has_module_init=True) if has_init else binary


@lru_cache(maxsize=256)
def _shared(binary: Binary | None) -> Binary | None:
    """Most binaries of a wheel link to the same things, and one object can stand for them."""
    return binary


class _Contents:
    """Random access to a stream of chunks. Going back, other than to the first, inflates anew."""

    def __init__(self, member: Member, stream: Iterator[bytes]) -> None:
        self._member = member
        self._stream = stream
        self.head = self._window = next(stream, b"")
        self._start = 0

    def read_at(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self._member.size)
        if end <= len(self.head) or end <= offset:
            return self.head[offset:end]
        if offset < self._start:
            self._stream, self._window, self._start = self._member.chunks(), b"", 0
        while self._start + len(self._window) < end and (chunk := next(self._stream, b"")):
            kept = self._window[max(0, offset - self._start) :]
            self._start += len(self._window) - len(kept)
            self._window = kept + chunk
        return self._window[offset - self._start : end - self._start]


def _in_parallel(
    work: Callable[[_Task], None], *, shared: Iterator[_Task], alone: Iterable[_Task]
) -> None:
    """Like an executor's `map`, which costs more to import and holds every task in memory.

    The calling thread does the tasks in `alone`, and then joins the others on those in `shared`.
    """
    lock = threading.Lock()
    errors: list[BaseException] = []

    def drain(first: Iterable[_Task] = ()) -> None:
        try:
            for own in first:
                work(own)
            while not errors:
                with lock:
                    task = next(shared, None)
                if task is None:
                    return
                work(task)
        except BaseException as error:
            errors.append(error)

    count = min(_core_count(), _MAX_THREADS) - 1
    helpers = [threading.Thread(target=drain, daemon=True) for _ in range(count)]
    for helper in helpers:
        helper.start()
    drain(alone)
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]


def _core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
