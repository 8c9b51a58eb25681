"""What a wheel or an sdist says of itself."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from merge_wheels import read_manifest
from wheelweld.config.targets import Target
from wheelweld.config.versions import admits_python
from wheelweld.errors import WheelweldError
from wheelweld.wheels import merger_errors

_DAMAGE = (ValueError, EOFError, OSError, zipfile.BadZipFile, tarfile.TarError, zlib.error)


@dataclass(frozen=True)
class Distribution:
    path: Path
    name: str
    version: Version
    tags: frozenset[Tag]  # none for an sdist
    requires: tuple[Requirement, ...]
    requires_python: SpecifierSet
    part_of: str | None = None  # the front wheel's name, for the other wheels of a split set

    @property
    def package(self) -> str:
        """The name of the package that it was built from."""
        return self.part_of or self.name

    @property
    def is_wheel(self) -> bool:
        return bool(self.tags)

    @property
    def is_portable(self) -> bool:
        """True for an sdist or a pure wheel, which every part of a release makes."""
        return all(tag.platform == "any" for tag in self.tags)

    def supports(self, target: Target) -> bool:
        return admits_python(self.requires_python, target.python)

    def serves(self, target: Target) -> bool:
        return self.supports(target) and target.is_served_by(self.tags)


def installed_on(target: Target, found: Iterable[Distribution]) -> list[Distribution]:
    """The wheels that pip takes there. It prefers a platform's own wheel to a pure one."""
    serving = [wheel for wheel in found if wheel.serves(target)]
    with_own = {wheel.name for wheel in serving if not wheel.is_portable}
    return [wheel for wheel in serving if not (wheel.is_portable and wheel.name in with_own)]


def distribution_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.whl"), *folder.glob("*.tar.gz")])


def read_distribution(path: Path) -> Distribution:
    try:
        if path.suffix == ".whl":
            name, version, _, tags = parse_wheel_filename(path.name)
        else:
            (name, version), tags = parse_sdist_filename(path.name), frozenset()
        metadata = BytesHeaderParser().parsebytes(metadata_of(path))
        inside = canonicalize_name(metadata.get("Name", "")), Version(metadata.get("Version", ""))
        if inside != (name, version):
            raise ValueError(f"its metadata says {inside[0]} {inside[1]}")
        requires = tuple(map(Requirement, metadata.get_all("Requires-Dist", [])))
        requires_python = SpecifierSet(metadata.get("Requires-Python", ""))
    except _DAMAGE as error:
        raise WheelweldError(f"is damaged: {error}", file=path, fix="build it again") from error
    part_of = _front_project(path, name) if tags else None
    return Distribution(path, name, version, tags, requires, requires_python, part_of)


def _front_project(wheel: Path, name: str) -> str | None:
    if not re.search(r"-(cu\d+|common)$", name):
        return None
    with merger_errors():
        manifest = read_manifest(wheel)
    front = canonicalize_name(manifest.split.project) if manifest and manifest.split else name
    return None if front == name else front


def metadata_of(path: Path) -> bytes:
    """A wheel's METADATA, or an sdist's PKG-INFO."""
    if path.suffix == ".whl":
        with zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                    return wheel.read(name)
        raise ValueError("it has no METADATA")
    with tarfile.open(path, "r:gz") as sdist:
        for name in sdist.getnames():  # reads to the end, so a cut-off file is found out
            if re.fullmatch(r"[^/]+/PKG-INFO", name) and (file := sdist.extractfile(name)):
                return file.read()
    raise ValueError("it has no PKG-INFO")


def archive_members(path: Path) -> list[str]:
    if path.suffix == ".whl":
        with zipfile.ZipFile(path) as wheel:
            return wheel.namelist()
    with tarfile.open(path, "r:gz") as sdist:
        return sdist.getnames()
