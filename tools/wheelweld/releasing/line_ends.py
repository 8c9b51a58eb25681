"""Comparing the sdists and pure wheels of checkouts that git has given other line ends."""

import hashlib
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class LineEnds(NamedTuple):
    crlf_count: int
    digests: dict[str, bytes]  # of each file, with LF for CRLF


def read_line_ends(distribution: Path) -> LineEnds:
    count, digests = 0, {}
    for name, content in _files_of(distribution):
        if not name.endswith(".dist-info/RECORD"):  # which follows from the others
            count += content.count(b"\r\n")
            digests[name] = hashlib.sha256(content.replace(b"\r\n", b"\n")).digest()
    return LineEnds(count, digests)


def _files_of(distribution: Path) -> Iterator[tuple[str, bytes]]:
    if distribution.suffix == ".whl":
        with zipfile.ZipFile(distribution) as wheel:
            yield from ((name, wheel.read(name)) for name in wheel.namelist())
        return
    with tarfile.open(distribution) as sdist:
        for member in filter(tarfile.TarInfo.isfile, sdist):
            if stream := sdist.extractfile(member):
                yield member.name, stream.read()
