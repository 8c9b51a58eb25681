"""Wheels and sdists made to order, without any of the code under test."""

import base64
import csv
import gzip
import hashlib
import io
import tarfile
import zipfile
from pathlib import Path


class Executable(bytes):
    """Contents that get the executable bit."""


def make_wheel(
    folder,
    files,
    *,
    name="demo",
    version="1.0",
    tag="py3-none-any",
    requires=(),
    metadata=(),
    compression=zipfile.ZIP_DEFLATED,
    edit=None,
    entries=None,
):
    """A sound wheel of `files`. The same arguments give the same bytes.

    `@INFO@` and `@DATA@` in a path stand for the wheel's own folders, and None leaves a file out.
    `metadata` is more lines of METADATA. To damage the wheel after RECORD is made, `edit` changes
    the dict of members in place, or `entries` returns another list of (path, bytes).
    """
    stem = _stem(name, version)
    described = {
        "@INFO@/METADATA": _metadata("2.1", name, version, requires, metadata),
        "@INFO@/WHEEL": _wheel_file(tag),
    }
    members = {}
    for path, data in (described | files).items():
        if data is not None:
            path = path.replace("@INFO@", f"{stem}.dist-info").replace("@DATA@", f"{stem}.data")
            members[path] = data.encode() if isinstance(data, str) else data
    record = f"{stem}.dist-info/RECORD"
    members[record] = _record(members, record)
    if edit:
        edit(members)

    wheel = Path(folder, f"{stem}-{tag}.whl")
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in entries([*members.items()]) if entries else members.items():
            info = zipfile.ZipInfo(date_time=(2024, 5, 6, 7, 8, 10))
            info.filename = path  # as it is: the constructor would tidy it
            info.external_attr = (0o100775 if isinstance(data, Executable) else 0o100664) << 16
            archive.writestr(info, data, compression)
    return wheel


def make_sdist(folder, *, name="demo", version="1.0", requires=(), metadata=()):
    """An sdist that holds no code. The same arguments give the same bytes."""
    stem = _stem(name, version)
    content = _metadata("2.2", name, version, requires, metadata).encode()
    entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
    entry.size = len(content)
    sdist = Path(folder, f"{stem}.tar.gz")
    sdist.parent.mkdir(parents=True, exist_ok=True)
    with gzip.GzipFile(sdist, "wb", mtime=0) as file, tarfile.open(None, "w", file) as archive:
        archive.addfile(entry, io.BytesIO(content))
        archive.addfile(tarfile.TarInfo(f"{stem}/pyproject.toml"))
    return sdist


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def record_hash(data, algorithm="sha256"):
    digest = base64.urlsafe_b64encode(hashlib.new(algorithm, data).digest())
    return f"{algorithm}={digest.rstrip(b'=').decode()}"


def _stem(name, version):
    return f"{name.replace('-', '_')}-{version}"


def _metadata(standard, name, version, requires, more):
    lines = [f"Metadata-Version: {standard}", f"Name: {name}", f"Version: {version}", *more]
    lines += [f"Requires-Dist: {requirement}" for requirement in requires]
    return "\n".join(lines) + "\n\nA package.\n"


def _wheel_file(tag):
    python, abi, platforms = tag.split("-")
    purelib = "true" if platforms == "any" else "false"
    tags = "".join(f"Tag: {python}-{abi}-{platform}\n" for platform in platforms.split("."))
    return f"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: {purelib}\n{tags}"


def _record(members, own_path):
    rows = [(path, record_hash(data), len(data)) for path, data in members.items()]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([*rows, (own_path, "", "")])
    return text.getvalue().encode()
