"""Reading a finished wheel: its modules, its metadata, and what the merger wrote into it."""

import csv
import re
import zipfile
import zlib
from base64 import urlsafe_b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from email.message import Message
from email.parser import HeaderParser
from fnmatch import fnmatchcase
from pathlib import Path

from merge_wheels import MergeError, Variant
from merge_wheels._inspection import modules_under
from wheelweld.errors import WheelweldError

_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_RECORD = re.compile(r"[^/]+\.dist-info/RECORD")
_DAMAGE = (OSError, EOFError, UnicodeDecodeError, zipfile.BadZipFile, zlib.error)


def modules_in(wheel: Path, variant: Variant, skipped: Sequence[str] = ()) -> list[str]:
    """The modules of `variant`'s own wheel that an import statement can name, but for `__main__`.

    Those that match a pattern in `skipped` are left out.
    """
    with merger_errors():
        modules = modules_under(wheel, variant)
    return [
        module
        for module in modules
        if all(part.isidentifier() and part != "__main__" for part in module.split("."))
        and not any(fnmatchcase(module, pattern) for pattern in skipped)
    ]


def member_digests(wheel: Path) -> dict[str, str]:
    """The SHA-256 of each member, in hex, as RECORD states it."""
    with zipfile.ZipFile(wheel) as archive:
        records = filter(_RECORD.fullmatch, archive.namelist())
        lines = [line for name in records for line in archive.read(name).decode().splitlines()]
    hashed = (row for row in csv.reader(lines) if len(row) == 3 and row[1].startswith("sha256="))
    return {name: urlsafe_b64decode(f"{digest[7:]}=").hex() for name, digest, _ in hashed}


def read_metadata(wheel: Path) -> Message:
    """The wheel's METADATA."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            if member := next(filter(_METADATA.fullmatch, archive.namelist()), None):
                return HeaderParser().parsestr(archive.read(member).decode("utf-8-sig"))
    except _DAMAGE as error:
        raise WheelweldError(f"is damaged: {error}", file=wheel, fix="build it again") from error
    raise WheelweldError("is damaged: it has no METADATA", file=wheel, fix="build it again")


@contextmanager
def merger_errors(context: str = "") -> Iterator[None]:
    """Report what the merger refuses as wheelweld's own error."""
    try:
        yield
    except MergeError as error:
        raise WheelweldError(f"{context}: {error}" if context else str(error)) from error
