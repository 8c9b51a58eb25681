"""A wheel's RECORD: the hash and size of every member."""

import csv
import io
import sys
from binascii import b2a_base64
from collections.abc import Mapping
from typing import Protocol

from merge_wheels._errors import Faults
from merge_wheels._read.archive import Member, printable

SIGNATURE_SUFFIXES = (".jws", ".p7s")
_STRONG_HASHES = {"sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b"}
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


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
