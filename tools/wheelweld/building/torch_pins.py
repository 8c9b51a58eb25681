"""A binary that uses torch's unstable ABI makes its wheel require the torch that it was built on.

Beside any other release it would fail to load, or load and corrupt memory.
"""

import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from merge_wheels._inspection import torch_used_by
from wheelweld.building.archives import repack_wheel
from wheelweld.errors import WheelweldError
from wheelweld.wheels import read_metadata

_PATCHES = range(4)  # no minor release of torch has had more


def with_torch_pins(built_on: Mapping[Path, str | None], output_dir: Path) -> list[Path]:
    """The wheels of one merge, each given with its torch, as they are to be merged."""
    pinned = {
        wheel: Version(Version(torch).public)
        for wheel, torch in built_on.items()
        if torch and _uses_unstable_abi(wheel)
    }
    # The merger moves what differs between majors into extras, and a plain install takes none.
    releases = sorted(set(pinned.values()))
    shared = []
    if len(pinned) == len(built_on) and len(releases) > 1:
        shared.append(f"torch{_only(releases)}")
    wheels = []
    for index, wheel in enumerate(built_on):
        if wheel in pinned:
            _check_allowed(wheel, pinned[wheel])
            lines = [f"torch=={pinned[wheel]}", *shared]
            wheel = _requiring(wheel, lines, output_dir / str(index))
        wheels.append(wheel)
    return wheels


def _uses_unstable_abi(wheel: Path) -> bool:
    return bool(torch_used_by(wheel).cxx_abi)


def _only(releases: Sequence[Version]) -> SpecifierSet:
    """A specifier has no `or`, so this is their range less everything else in it."""
    first, last = releases[0], releases[-1]
    clauses = [f">={first}", f"<={last}"]
    if first.major != last.major:
        return SpecifierSet(",".join(clauses))
    for minor in range(first.minor, last.minor + 1):
        patches = [Version(f"{first.major}.{minor}.{patch}") for patch in _PATCHES]
        if any(release.minor == minor for release in releases):
            clauses += [f"!={v}" for v in patches if first < v < last and v not in releases]
        else:
            clauses.append(f"!={first.major}.{minor}.*")
    return SpecifierSet(",".join(clauses))


def _check_allowed(wheel: Path, torch: Version) -> None:
    for needed in map(Requirement, read_metadata(wheel).get_all("Requires-Dist", [])):
        is_torch = canonicalize_name(needed.name) == "torch" and not needed.marker
        if is_torch and not needed.specifier.contains(torch, prereleases=True):
            raise WheelweldError(
                f"{wheel.name} requires {needed}, and works only with torch {torch}, "
                "whose unstable ABI it was built against",
                fix="give the build requirement on torch the same range",
            )


def _requiring(wheel: Path, requirements: Sequence[str], output_dir: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        name = next(n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
        old = archive.read(name)
    fields = "".join(f"Requires-Dist: {line}\n" for line in requirements).encode()
    new = re.sub(rb"(?m)^Version:.*\n", lambda line: line[0] + fields, old, count=1)
    return repack_wheel(wheel, output_dir, lambda content: new if content == old else content)
