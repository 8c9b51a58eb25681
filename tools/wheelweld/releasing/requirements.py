"""Giving all wheels of a package the same requirements, since uv and Poetry read only one of them.

What only some of them require gets a marker for the platforms and Pythons that those serve.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.version import Version

from merge_wheels._editing import replace_metadata_fields
from wheelweld.building.distributions import Distribution, read_distribution
from wheelweld.config.platforms import Platform
from wheelweld.config.targets import Target
from wheelweld.files import copy_into
from wheelweld.wheels import merger_errors, read_metadata


def with_same_requirements(
    found: Iterable[Distribution], targets: Sequence[Target], output_dir: Path
) -> dict[Distribution, Distribution]:
    """Each wheel that has to change, with its rewritten copy in `output_dir`."""
    by_package = defaultdict(list)
    for distribution in sorted(found, key=lambda distribution: distribution.path.name):
        if distribution.is_wheel:
            by_package[distribution.name].append(distribution)
    rewritten = {}
    for wheels in by_package.values():
        if len({frozenset(wheel.requires) for wheel in wheels}) == 1:
            continue
        extras = (e for w in wheels for e in read_metadata(w.path).get_all("Provides-Extra", []))
        fields = {
            "Requires-Dist": _joined_requirements(wheels, targets),
            "Provides-Extra": list(dict.fromkeys(extras)),
        }
        for wheel in wheels:
            with merger_errors():
                copy = replace_metadata_fields(wheel.path, fields, output_dir)
            rewritten[wheel] = read_distribution(copy)
    # The wheels of a split set are read from one folder.
    moved = {(wheel.package, wheel.tags) for wheel in rewritten}
    for wheel in chain.from_iterable(by_package.values()):
        if (wheel.package, wheel.tags) in moved and wheel not in rewritten:
            rewritten[wheel] = read_distribution(copy_into(wheel.path, output_dir))
    return rewritten


def _joined_requirements(wheels: Sequence[Distribution], targets: Sequence[Target]) -> list[str]:
    served = [target for target in targets if any(wheel.serves(target) for wheel in wheels)]
    lines = []
    for requirement in dict.fromkeys(needed for wheel in wheels for needed in wheel.requires):
        having = [wheel for wheel in wheels if requirement in wheel.requires]
        wanting = {target for target in served if any(wheel.serves(target) for wheel in having)}
        marked = Requirement(str(requirement))
        if wanting != set(served):
            marked.marker = _and(_marker_for(wanting, served, having), requirement.marker)
        lines.append(str(marked))
    return list(dict.fromkeys(lines))


def _marker_for(
    wanting: Collection[Target], served: Sequence[Target], having: Sequence[Distribution]
) -> str:
    alternatives = []
    for platform in dict.fromkeys(target.platform for target in served):
        own = [target for target in served if target.platform == platform]
        # No marker tells a free-threaded Python from the other one of its version.
        pythons = [f'== "{target.python_version}"' for target in own if target in wanting]
        if len(pythons) == len(own):
            alternatives.append(_marker_of(platform))
            continue
        # An abi3 wheel is also installed on the Pythons that come after the release's.
        newest = max(Version(target.python_version) for target in own)
        later = Target(platform, f"{newest.major}.{newest.minor + 1}")
        if any(wheel.serves(later) for wheel in having):
            pythons.append(f'>= "{later.python}"')
        alternatives += (f"{_marker_of(platform)} and python_version {p}" for p in pythons)
    return " or ".join(dict.fromkeys(alternatives))


def _marker_of(platform: Platform) -> str:
    if platform.os == "windows":
        return 'sys_platform == "win32"'
    return f'sys_platform == "linux" and platform_machine == "{platform.machine}"'


def _and(condition: str, marker: Marker | None) -> Marker:
    parts = [condition, str(marker)] if marker else [condition]
    return Marker(" and ".join(f"({p})" if re.search(r"\bor\b", p) else p for p in parts))
