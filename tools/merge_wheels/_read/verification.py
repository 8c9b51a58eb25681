"""Reading RECORD, and checking every member against its CRC and hash, on all cores."""

import csv
import hashlib
import io
import os
import sys
import threading
from binascii import b2a_base64
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Protocol, TypeVar

from merge_wheels._errors import Faults, MergeError
from merge_wheels._read.archive import Member, printable
from merge_wheels._read.binaries import MAGIC, Binary, parse_binary
from merge_wheels._read.modules import init_symbols

SIGNATURE_SUFFIXES = (".jws", ".p7s")
_STRONG_HASHES = {"sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b"}
_URL_SAFE = bytes.maketrans(b"+/", b"-_")

_MAX_THREADS = 16  # each holds a few chunks, and by now the disk sets the pace
# Below this size the work is mostly Python, and threads would only fight over the GIL.
_WORTH_A_THREAD = 48 * 2**10

_Task = TypeVar("_Task")

# For the `_identity` of each member that passed its check, its `digest` and `binary`.
Verified = dict[tuple[object, ...], tuple[str, Binary | None]]


class _Hasher(Protocol):
    @property
    def name(self) -> str: ...

    def digest(self) -> bytes: ...


def digest_text(hasher: _Hasher) -> str:
    encoded = b2a_base64(hasher.digest(), newline=False).translate(_URL_SAFE, b"=")
    return f"{hasher.name}={encoded.decode()}"


def apply_record(record: Member, members: Mapping[str, Member], faults: Faults) -> None:
    """Give each of `members` the digest that `record` promises for it."""
    unlisted = dict(members)
    unhashed = [record.name + suffix for suffix in ("", *SIGNATURE_SUFFIXES)]
    lines = io.TextIOWrapper(io.BytesIO(record.read()), encoding="utf-8-sig", newline="")
    try:
        for row in csv.reader(lines):
            if not row or row[0].endswith("/") or row[0] in unhashed:
                continue
            name, digest, size = row
            member = members.get(name)
            if member is None:
                faults.append(f"{record} lists {printable(name)}, which is not in the wheel")
            elif unlisted.pop(name, None) is None:
                faults.append(f"{member} is in RECORD twice")
            elif digest.partition("=")[0] not in _STRONG_HASHES:
                faults.append(f"{member} has no SHA-256 or stronger hash in RECORD")
            elif size and size != str(member.size):
                faults.append(f"{member} has {member.size} bytes, but RECORD says {size}")
            else:
                member.digest = sys.intern(digest.rstrip("="))
    except (csv.Error, ValueError):
        faults.append(f"{record} is not a list of path, hash and size")
        return
    faults += (f"{member} is missing from RECORD" for member in unlisted.values())


def verify(members: Iterable[Member], faults: Faults, verified: Verified | None = None) -> None:
    """Check `members`, and fill in their SHA-256 `digest` and their `binary`.

    One that is in `verified` is not unpacked again. Afterwards that holds these members alone.
    """
    earlier: Verified = {}
    if verified is not None:
        earlier |= verified
        verified.clear()

    def check_one(member: Member) -> None:
        if verified is None:
            _check(member)
            return
        if (identity := _identity(member)) in earlier:
            member.digest, member.binary = earlier[identity]
        else:
            _check(member)
        verified[identity] = member.digest, member.binary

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
                    check_one(member)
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


def _identity(member: Member) -> tuple[object, ...]:
    packed = hashlib.sha256()
    for chunk in member.packed_chunks():
        packed.update(chunk)
    return member.name, member.digest, member.method, member.crc, member.size, packed.digest()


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
            rest = self._window[max(0, offset - self._start) :]
            self._start += len(self._window) - len(rest)
            self._window = rest + chunk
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
