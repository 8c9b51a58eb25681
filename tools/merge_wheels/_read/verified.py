"""Members that have been verified before, for a caller that merges them again and again."""

import json
from contextlib import suppress

from merge_wheels._read.archive import Member
from merge_wheels._read.binaries import Binary


class Verified:
    """It cannot tell damage to a member's packed bytes: the caller vouches for its own files."""

    def __init__(self, text: str = "") -> None:
        self._known: dict[str, tuple[str, Binary | None]] = {}
        self._met: set[str] = set()
        self.has_grown = False
        with suppress(ValueError, TypeError):
            fields, known = json.loads(text)
            if fields == [*Binary._fields]:
                self._known = {
                    key: (digest, _binary(found)) for key, (digest, found) in known.items()
                }

    def recall(self, member: Member) -> bool:
        """If it is known, and is what RECORD says, fill in what `verify` would."""
        digest, binary = self._known.get(key := _key(member), ("", None))
        if not digest or member.digest not in ("", digest):
            return False
        self._met.add(key)
        member.binary = binary
        return True

    def add(self, member: Member) -> None:
        self._known[key := _key(member)] = member.digest, member.binary
        self._met.add(key)
        self.has_grown = True

    def encode(self) -> str:
        """Those that were met since it was read."""
        return json.dumps([Binary._fields, {key: self._known[key] for key in self._met}])


def _key(member: Member) -> str:
    return f"{member.name} {member.crc} {member.size} {member.packed_size}"


def _binary(fields: list[object] | None) -> Binary | None:
    return Binary._make(tuple(f) if isinstance(f, list) else f for f in fields) if fields else None
