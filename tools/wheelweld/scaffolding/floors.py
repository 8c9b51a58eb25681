"""The floors of a new versions file.

init builds nothing, so it can only ask whether the sources name anything that torch's bindings
lack. If they may, it states no floor, and each build decides.
"""

from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelweld.config.project import Package
from wheelweld.config.versions import Cuda, Versions
from wheelweld.cuda.bindings import torchs_pin
from wheelweld.cuda.bindings_names import Identifiers, newer_name, newest_release, oldest_release
from wheelweld.environments.pythons import find_python
from wheelweld.errors import WheelweldError
from wheelweld.sources.bindings_use import DISTRIBUTIONS, uses_bindings
from wheelweld.sources.components import builds_per_major
from wheelweld.sources.listing import is_built, source_files


def with_floors(versions: Versions, packages: Sequence[Package]) -> tuple[Versions, list[str]]:
    """`versions` with the floors that can be stated, and a line on each major."""
    sources = {p: source_files(p.path) for p in packages if builds_per_major(p)}
    using = [p for p, files in sources.items() if uses_bindings(p, files) and not p.is_the_bindings]
    if not using:
        return versions, []
    built = (file for p in using for file in sources[p] if is_built(p.path, file))
    used = Identifiers.of(built)
    decided = [
        (cuda, "each build finds its floor, as this checkout's bindings may be in no release yet")
        if any(p.is_the_bindings and p.serves(cuda.variant) for p in packages)
        else _decide(cuda, using, used)
        for cuda in versions.cuda
    ]
    notes = [f"CUDA {cuda.major}: {why}" for cuda, why in decided]
    return replace(versions, cuda=tuple(cuda for cuda, _ in decided)), notes


def _decide(cuda: Cuda, packages: Sequence[Package], used: Identifiers) -> tuple[Cuda, str]:
    pin = torchs_pin(cuda.major, cuda.toolkit)
    if pin is None:
        return cuda, "no floor is stated, as torch pins no bindings that are as old"
    try:
        obstacle = _excluding(packages, pin) or _lacking(cuda, pin, used)
    except WheelweldError:
        obstacle = "they could not be fetched"
    if obstacle:
        return cuda, f"each build finds its floor; torch pins bindings {pin}, but {obstacle}"
    return replace(cuda, floor=pin), f"the floor is {pin}, which torch pins"


def _excluding(packages: Sequence[Package], pin: str) -> str:
    """A package's own requirement that has no room for the pin."""
    for package in packages:
        for line in package.pyproject.get("project", {}).get("dependencies", []):
            needed = Requirement(line)
            if canonicalize_name(needed.name) in DISTRIBUTIONS and pin not in needed.specifier:
                return f"{package.name} requires {line}"
    return ""


def _lacking(cuda: Cuda, pin: str, used: Identifiers) -> str:
    if not used.beside_an_import:
        return ""
    python = find_python()
    old = oldest_release(f">={pin},<{cuda.major + 1}", python)
    name = newer_name(used, old, newest_release(f"=={cuda.minor_release}.*", python))
    return f"the sources use {name}, which is newer" if name else ""
