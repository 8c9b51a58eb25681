"""RECORD must list exactly the files of the wheel, with their sizes and hashes."""

import base64
import csv
import hashlib
import io
from collections import Counter
from collections.abc import Iterator
from pathlib import PureWindowsPath

from packaging.utils import canonicalize_name, canonicalize_version

from wheelweld.checking.archive import Archive, ArchiveError, folders_of
from wheelweld.checking.findings import Code, Finding

_FIX = "build the wheel again; after changing its files, pack it with `wheel pack`"
_SIGNATURES = ("RECORD.jws", "RECORD.p7s")
_STRONG_HASHES = {name for name in hashlib.algorithms_guaranteed if "shake" not in name} - {
    "md5",
    "sha1",
    "sha224",
    "sha3_224",
}


def check_record(archive: Archive) -> Iterator[Finding]:
    if unsafe := list(_unsafe_names(archive)):
        yield from unsafe
        return
    record = f"{archive.dist_info}/RECORD"
    if not _is_named_as_the_wheel(archive):
        message = f"is not of {archive.name} {archive.version}, as the wheel's name says"
        yield Finding(Code.BAD_RECORD, record, message, "build the wheel again; do not rename it")
    if record not in archive.members:
        yield Finding(Code.BAD_RECORD, record, "is missing", _FIX)
        return
    try:
        rows = [row for row in csv.reader(io.StringIO(archive.text(record), newline="")) if row]
    except csv.Error as error:
        yield Finding(Code.BAD_RECORD, record, f"is not CSV: {error}", _FIX)
        return
    faults = dict(_hash_faults(archive, rows)) | dict(_listing_faults(archive, record, rows))
    for file, message in faults.items():
        yield Finding(Code.BAD_RECORD, file, message, _FIX)


def _is_named_as_the_wheel(archive: Archive) -> bool:
    name, _, version = archive.dist_info.removesuffix(".dist-info").rpartition("-")
    same_version = canonicalize_version(version) == canonicalize_version(archive.version)
    return same_version and canonicalize_name(name) == archive.name


def _unsafe_names(archive: Archive) -> Iterator[Finding]:
    fix = "build the wheel again, and do not install this one"
    folders = folders_of(archive.members)
    for name, count in Counter(entry.filename for entry in archive.entries).items():
        path = PureWindowsPath(name)  # which knows both separators, and drives
        if path.anchor or ".." in path.parts:
            yield Finding(Code.BAD_ARCHIVE, name, "leads out of the wheel", fix)
        elif name in folders:
            yield Finding(Code.BAD_ARCHIVE, name, "is both a file and a folder", fix)
        elif count > 1:
            yield Finding(Code.BAD_ARCHIVE, name, f"is in the zip file {count} times", fix)


def _listing_faults(
    archive: Archive, record: str, rows: list[list[str]]
) -> Iterator[tuple[str, str]]:
    listed = Counter(row[0] for row in rows)
    signatures = {f"{archive.dist_info}/{name}" for name in _SIGNATURES}
    for member in archive.members.keys() - listed.keys() - signatures - {record}:
        yield member, "is not listed in RECORD"
    for file, *fields in rows:
        if len(fields) != 2:
            yield file, "has a row in RECORD that is not `path,hash,size`"
        elif file == record or file in signatures or file.endswith("/"):
            continue
        elif file not in archive.members:
            yield file, "is listed in RECORD but is not in the wheel"
        elif listed[file] > 1:
            yield file, f"is listed in RECORD {listed[file]} times"
        elif fields[0].partition("=")[0] not in _STRONG_HASHES:
            yield file, "has no hash of SHA-256 strength in RECORD"
        elif fields[1] not in ("", size := str(archive.members[file].file_size)):
            yield file, f"has {size} bytes, and RECORD says {fields[1]}"


def _hash_faults(archive: Archive, rows: list[list[str]]) -> Iterator[tuple[str, str]]:
    for file, recorded, *_ in (row for row in rows if len(row) == 3):
        algorithm, _, expected = recorded.partition("=")
        if file not in archive.members or algorithm not in _STRONG_HASHES:
            continue
        try:
            digest = archive.digest(file, algorithm)
        except ArchiveError as error:
            yield file, error.cause.removeprefix(f"{file} ")
            continue
        if base64.urlsafe_b64encode(digest).decode().rstrip("=") != expected.rstrip("="):
            yield file, "does not match its hash in RECORD"
