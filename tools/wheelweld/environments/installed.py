"""The distributions that a build has: installed in a folder, or still in their wheels."""

import csv
import re
import shutil
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelweld.files import link_or_copy

_EXTRA = re.compile(r'\bextra == "([^"]*)"')
_TRUE, _FALSE = 'os_name != ""', 'os_name == ""'  # a marker has no constants


@dataclass(frozen=True)
class Installed:
    name: str
    version: str
    requires: tuple[str, ...]
    files: tuple[str, ...]  # by their paths from site-packages
    location: Path  # site-packages, or the wheel

    @classmethod
    def in_folder(cls, site_packages: Path) -> "dict[str, Installed]":
        found = []
        for info in sorted(site_packages.glob("*.dist-info")):
            rows = csv.reader((info / "RECORD").read_text(encoding="utf-8").splitlines())
            files = [row[0] for row in rows if row]
            found.append(cls._of((info / "METADATA").read_bytes(), files, site_packages))
        return {one.name: one for one in found}

    @classmethod
    def from_wheel(cls, wheel: Path) -> "Installed":
        with zipfile.ZipFile(wheel) as archive:
            files = [name for name in archive.namelist() if not name.endswith("/")]
            metadata = min(
                (name for name in files if name.endswith(".dist-info/METADATA")), key=len
            )
            return cls._of(archive.read(metadata), files, wheel)

    @classmethod
    def _of(cls, metadata: bytes, files: Iterable[str], location: Path) -> "Installed":
        fields = BytesHeaderParser().parsebytes(metadata)
        name, requires = canonicalize_name(fields["Name"]), fields.get_all("Requires-Dist", [])
        return cls(name, fields["Version"], tuple(requires), tuple(files), location)

    def place(self, targets: Mapping[str, Path], *, with_symlinks: bool) -> None:
        """Have each of these files of it appear at its target."""
        for target in targets.values():
            target.parent.mkdir(parents=True, exist_ok=True)
        if self.location.is_file():
            with zipfile.ZipFile(self.location) as archive:
                for file, target in targets.items():
                    with archive.open(file) as source, target.open("wb") as copy:
                        shutil.copyfileobj(source, copy)
            return
        for file, target in targets.items():
            if with_symlinks:
                target.symlink_to(self.location / file)
            else:
                link_or_copy(self.location / file, target)


def required_by(
    requirements: Iterable[str], installed: Mapping[str, Installed], extra: str = ""
) -> list[Installed]:
    """Those of `installed` that `requirements` bring with this `extra`, directly or not."""
    pending, seen = [(line, extra) for line in requirements], set[tuple[str, str]]()
    while pending:
        # Any other marker was judged for the target, when `installed` was resolved.
        requirement = under_extra(*pending.pop())
        if requirement and (name := canonicalize_name(requirement.name)) in installed:
            for chosen in {extra, *requirement.extras}:
                if (name, chosen) not in seen:
                    seen.add((name, chosen))
                    pending += ((line, chosen) for line in installed[name].requires)
    return [installed[name] for name in sorted({name for name, _ in seen})]


def under_extra(line: str, extra: str) -> Requirement | None:
    """With a marker that no longer asks about extras. None if it is only for others."""
    try:
        requirement = Requirement(line)
    except InvalidRequirement:  # old releases have some, which installers pass over
        return None
    marker, chosen = str(requirement.marker), canonicalize_name(extra)
    if not (named := _EXTRA.findall(marker)):
        return requirement
    if chosen not in map(canonicalize_name, named):
        return None
    judged = _EXTRA.sub(lambda m: _TRUE if canonicalize_name(m[1]) == chosen else _FALSE, marker)
    requirement.marker = Marker(judged)
    return requirement
