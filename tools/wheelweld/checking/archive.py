"""A wheel opened for reading: its members, its metadata and its binaries."""

import hashlib
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from email.message import Message
from email.parser import HeaderParser
from functools import cached_property
from pathlib import Path
from typing import IO

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from wheelweld.checking.binaries import ELF_MAGIC, PE_MAGIC, Binary, BinaryError, read_binary
from wheelweld.errors import WheelweldError

# What zipfile raises for a damaged archive. RuntimeError is for encryption.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)
_SITE_PACKAGES_SCHEME = re.compile(r"^[^/]+\.data/(?:purelib|platlib)/")
_BLOCK = 1 << 20
# PyPI takes no others, and zipfile would unpack those with no bound on its memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_WINDOWS_BINARIES = (".pyd", ".dll", ".exe")


class ArchiveError(WheelweldError):
    """The file cannot be read as a wheel."""

    def __init__(self, wheel: Path, cause: str) -> None:
        super().__init__(cause, file=wheel, fix="build or download the wheel again")


class Archive:
    def __init__(self, path: Path, zip_file: zipfile.ZipFile, scratch: Path) -> None:
        try:
            self.name, self.version, _, tags = parse_wheel_filename(path.name)
        except InvalidWheelFilename as error:
            raise ArchiveError(path, f"its name is not that of a wheel: {error}") from error
        self.path = path
        self.tags = tags
        self.free_threaded = all(tag.abi.endswith("t") for tag in tags)
        self.platforms = sorted({tag.platform for tag in tags})
        self.entries = [entry for entry in zip_file.infolist() if not entry.filename.endswith("/")]
        self.members = {entry.filename: entry for entry in self.entries}
        self.scratch = scratch
        self.unreadable: dict[str, str] = {}
        self._zip = zip_file
        self._texts: dict[str, str] = {}
        self._binaries: dict[str, Binary | None] = {}

        tops = {member.partition("/")[0] for member in self.members}
        dist_infos = [top for top in tops if top.endswith(".dist-info")]
        if len(dist_infos) != 1:
            raise ArchiveError(path, f"it has {len(dist_infos)} .dist-info folders, not one")
        self.dist_info = dist_infos[0]
        for required in ("METADATA", "WHEEL"):
            if f"{self.dist_info}/{required}" not in self.members:
                raise ArchiveError(path, f"it has no {self.dist_info}/{required}")

    @contextmanager
    def open(self, member: str) -> Iterator[IO[bytes]]:
        try:
            with self._zip.open(member) as stream:
                yield stream
        except _DAMAGE as error:
            raise ArchiveError(self.path, f"{member} cannot be read: {error}") from error

    def read(self, member: str) -> bytes:
        with self.open(member) as stream:
            return stream.read()

    def digest(self, member: str, algorithm: str) -> bytes:
        """On the way it notes a member that is no binary, which is then not opened to find out."""
        with self.open(member) as stream:
            block = stream.read(_BLOCK)
            if not block.startswith((ELF_MAGIC, PE_MAGIC)):
                self._binaries[member] = None
            digest = hashlib.new(algorithm, block)
            while block := stream.read(_BLOCK):
                digest.update(block)
        return digest.digest()

    def text(self, member: str) -> str:
        if member not in self._texts:
            self._texts[member] = self.read(member).decode("utf-8", "replace")
        return self._texts[member]

    @cached_property
    def metadata(self) -> Message:
        return HeaderParser().parsestr(self.text(f"{self.dist_info}/METADATA"))

    @cached_property
    def requirements(self) -> list[Requirement]:
        try:
            return [Requirement(line) for line in self.metadata.get_all("Requires-Dist", [])]
        except InvalidRequirement as error:
            raise ArchiveError(self.path, f"METADATA has a bad requirement: {error}") from error

    @cached_property
    def python_minors(self) -> list[int]:
        """The minor versions of Python 3 that Requires-Python allows."""
        try:
            required = SpecifierSet(self.metadata.get("Requires-Python", ""))
        except InvalidSpecifier:
            return []
        return [n for n in range(100) if f"3.{n}.0" in required or f"3.{n}.99" in required]

    def requires(self, other: "Archive") -> bool:
        return any(canonicalize_name(needed.name) == other.name for needed in self.requirements)

    @cached_property
    def installed(self) -> dict[str, str]:
        """The members that go into site-packages, by their path there."""
        paths = ((installed_path(member), member) for member in self.members)
        return {path: member for path, member in paths if path is not None}

    @cached_property
    def folders(self) -> frozenset[str]:
        """The folders that it makes in site-packages."""
        return folders_of(self.installed)

    @cached_property
    def file_names(self) -> frozenset[str]:
        return frozenset(member.rpartition("/")[2] for member in self.members)

    @cached_property
    def linked_names(self) -> frozenset[str]:
        """The libraries that its binaries need, in lower case."""
        binaries = filter(None, map(self.binary, self.members))
        return frozenset(name.lower() for binary in binaries for name in binary.needed)

    def binary(self, member: str) -> Binary | None:
        """The member as a loader sees it. A damaged one gives None and goes into `unreadable`."""
        if member not in self._binaries:
            try:
                self._binaries[member] = self._read_binary(member)
            except BinaryError as error:
                self._binaries[member] = None
                self.unreadable[member] = str(error)
        return self._binaries[member]

    def _read_binary(self, member: str) -> Binary | None:
        copy = self.scratch / "binary"
        with self.open(member) as stream:
            magic = stream.read(4)
            is_pe = magic.startswith(PE_MAGIC) and member.lower().endswith(_WINDOWS_BINARIES)
            if magic != ELF_MAGIC and not is_pe:
                return None
            with copy.open("wb") as target:
                target.write(magic)
                shutil.copyfileobj(stream, target)
        return read_binary(copy)


def installed_path(member: str) -> str | None:
    """Where a member lies in site-packages. None for metadata, scripts, headers and data."""
    path = _SITE_PACKAGES_SCHEME.sub("", member)
    top, slash, _ = path.partition("/")
    return None if slash and top.endswith((".data", ".dist-info")) else path


def folders_of(paths: Iterable[str]) -> frozenset[str]:
    deepest = {path.rpartition("/")[0] for path in paths}
    return frozenset(above for folder in deepest for above in (folder, *parents_of(folder))) - {""}


def parents_of(path: str) -> list[str]:
    """`a/b/c` gives `a` and `a/b`."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with (
        path.open("rb") as stream,
        tempfile.TemporaryDirectory(prefix="wheelweld-", ignore_cleanup_errors=True) as scratch,
    ):
        try:
            zip_file = zipfile.ZipFile(stream)
        except _DAMAGE as error:
            raise ArchiveError(path, f"it is not a whole zip file: {error}") from error
        _require_sound_entries(path, zip_file)
        size = sum(entry.file_size for entry in zip_file.infolist())
        if size > shutil.disk_usage(scratch).free:
            raise WheelweldError(
                f"it unpacks to {size:,} bytes, too much for {Path(scratch).parent}",
                file=path,
                fix="set TMPDIR to a folder with more room",
            )
        yield Archive(path, zip_file, Path(scratch))


def _require_sound_entries(path: Path, zip_file: zipfile.ZipFile) -> None:
    """zipfile sets aside as much memory as an entry claims to take up."""
    if sum(entry.compress_size for entry in zip_file.infolist()) > path.stat().st_size:
        raise ArchiveError(path, "it is not a whole zip file: its members take up more than it has")
    for entry in zip_file.infolist():
        if entry.compress_type not in _METHODS:
            raise ArchiveError(path, f"{entry.filename} is compressed with something but deflate")
