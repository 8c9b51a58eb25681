"""Rewriting wheels and sdists so that their bytes depend on their contents alone."""

import base64
import csv
import gzip
import hashlib
import io
import re
import stat
import tarfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from wheelweld import files
from wheelweld.errors import WheelweldError

# 1980-01-02: a zip cannot hold an earlier day in every time zone.
EPOCH = 315_619_200
REPRODUCIBLE = {"SOURCE_DATE_EPOCH": str(EPOCH), "PYTHONHASHSEED": "0"}

_RECORD = re.compile(r"[^/]+\.dist-info/RECORD")


def repack_wheel(
    wheel: Path, output_dir: Path, edit: Callable[[bytes], bytes] = lambda content: content
) -> Path:
    """Copy `wheel` in a fixed order and with fixed dates, each member passed through `edit`."""
    with (
        files.replacing(output_dir / wheel.name) as draft,
        zipfile.ZipFile(wheel) as source,
        zipfile.ZipFile(draft, "w") as packed,
    ):
        names = [name for name in source.namelist() if not name.endswith("/")]
        record_name = next(filter(_RECORD.fullmatch, names), None)
        if record_name is None:
            raise WheelweldError("has no RECORD", file=wheel, fix="build it again")
        names.remove(record_name)
        record = io.StringIO()
        rows = csv.writer(record, lineterminator="\n")
        for name in sorted(names, key=lambda name: (".dist-info/" in name, name)):
            content = edit(source.read(name))
            packed.writestr(_zip_entry(name, source.getinfo(name).external_attr >> 16), content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            rows.writerow([name, f"sha256={digest.decode()}", len(content)])
        rows.writerow([record_name, "", ""])
        packed.writestr(_zip_entry(record_name, 0), record.getvalue())
    return output_dir / wheel.name


def repack_sdist(sdist: Path, output_dir: Path) -> Path:
    """Copy `sdist` without the dates, owners, order and umask of the machine that made it."""
    with (
        files.replacing(output_dir / sdist.name) as draft,
        tarfile.open(sdist) as source,
        draft.open("wb") as stream,
        gzip.GzipFile("", "wb", fileobj=stream, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT) as packed,
    ):
        for member in sorted(source, key=lambda member: member.name):
            entry = tarfile.TarInfo(member.name)
            entry.type, entry.size, entry.linkname = member.type, member.size, member.linkname
            entry.mode, entry.mtime = _mode(member.mode), EPOCH
            packed.addfile(entry, source.extractfile(member) if member.isfile() else None)
    return output_dir / sdist.name


def unpack_sdist(sdist: Path, folder: Path) -> Path:
    """Unpack `sdist` into the empty `folder`, and return the project's root."""
    try:
        with tarfile.open(sdist) as archive:
            # Python 3.11.0 to 3.11.3 have no filters. The sdist is one that we have just made.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
        (root,) = folder.iterdir()
    except (tarfile.TarError, ValueError) as error:
        raise WheelweldError(f"is not an sdist with one top folder: {error}", file=sdist) from error
    return root


def _mode(mode: int) -> int:
    return 0o755 if mode & stat.S_IXUSR else 0o644


def _zip_entry(name: str, mode: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, time.gmtime(EPOCH)[:6])
    entry.create_system = 3  # Unix, so that the mode counts when Windows writes it too
    entry.external_attr = (stat.S_IFREG | _mode(mode)) << 16
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry
