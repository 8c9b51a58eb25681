"""Giving some members of a wheel new contents, without unpacking the others."""

import hashlib
from pathlib import Path

from merge_wheels._errors import Faults
from merge_wheels._read.archive import Archive
from merge_wheels._read.checksums import digest_text
from merge_wheels._read.wheel import open_wheel
from merge_wheels._write.wheel import write_wheel


def replace_members(wheel: Path, replacements: Path) -> Path:
    """Rewrite `wheel` with the members of the zip `replacements` in place of its own."""
    faults = Faults()
    with Archive(wheel) as archive, Archive(replacements) as others:
        source = open_wheel(archive, faults)
        faults.raise_any()
        members = {member.name: member for member in source.members()}
        for member in others.members():
            member.digest = digest_text(hashlib.sha256(b"".join(member.chunks())))
            member.executable = members[member.name].executable
            members[member.name] = member
        return write_wheel(wheel.parent, source.name, members, [archive, others])
