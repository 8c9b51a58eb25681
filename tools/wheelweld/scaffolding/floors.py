"""The floors of a new versions file.

A build finds a floor by importing its modules. init builds nothing, so it asks whether the sources
name anything that torch's bindings lack. If they may, it states no floor, and each build decides.
"""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import Package
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda, Versions
from wheelweld.cuda.bindings import floor_of, torchs_pin
from wheelweld.errors import WheelweldError
from wheelweld.sources.bindings_use import DISTRIBUTIONS, code_in, uses_bindings
from wheelweld.sources.components import builds_per_major
from wheelweld.sources.listing import is_built, source_files

_DECLARATION = re.compile(r"^cp?def (?:class (\w+)|[^(\n]*?(\w+)(\([^)]*\)))", re.MULTILINE)
_CUDA_NAME = re.compile(r"\b(?:cu|CU|nv|NV)\w+")  # of types and constants too
_IDENTIFIER = re.compile(r"\w+")


def with_floors(versions: Versions, packages: Sequence[Package]) -> tuple[Versions, list[str]]:
    """`versions` with the floors that can be stated, and a line on each major."""
    sources = {p: source_files(p.path) for p in packages if builds_per_major(p)}
    using = [p for p, files in sources.items() if uses_bindings(p, files)]
    if not using:
        return versions, []
    built = (file for p in using for file in sources[p] if is_built(p.path, file))
    identifiers = {name for text in code_in(built) for name in _IDENTIFIER.findall(text)}
    if "cuda" not in identifiers:  # then nothing imports them, and there is nothing to look up
        identifiers.clear()
    target = Target(PLATFORMS["linux-64"], versions.pythons[0])
    decided = [_decide(cuda, using, identifiers, target) for cuda in versions.cuda]
    notes = [f"CUDA {cuda.major}: {why}" for cuda, why in decided]
    return replace(versions, cuda=tuple(cuda for cuda, _ in decided)), notes


def _decide(
    cuda: Cuda, packages: Sequence[Package], identifiers: set[str], target: Target
) -> tuple[Cuda, str]:
    pin = torchs_pin(cuda.major, cuda.toolkit)
    if pin is None:
        return cuda, "no floor is stated, as torch pins no bindings that are as old"
    try:
        obstacle = _excluding(packages, pin) or _lacking(cuda, pin, identifiers, target)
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


def _lacking(cuda: Cuda, pin: str, identifiers: set[str], target: Target) -> str:
    """A name among `identifiers` that the pin lacks, or declares otherwise."""
    if not identifiers or Version(pin) >= Version(floor_of(cuda)):
        return ""
    from wheelweld.environments.downloads import fetch_wheel

    old, new = (
        _declarations(fetch_wheel(f"cuda-bindings=={release}", target), identifiers)
        for release in (pin, f"{cuda.minor_release}.*")
    )
    newer = sorted(name for _, name, _ in new - old if name in identifiers)
    return f"the sources use {newer[0]}, which is newer" if newer else ""


def _declarations(wheel: Path, identifiers: set[str]) -> set[tuple[str, str, str]]:
    """(module, name, parameters) for each declaration of the modules among `identifiers`."""
    found = set()
    with zipfile.ZipFile(wheel) as archive:
        for path in map(PurePosixPath, archive.namelist()):
            is_public = path.parent == PurePosixPath("cuda/bindings") and path.suffix == ".pxd"
            # `driver` wraps `cydriver`, whose .pxd lists its functions.
            if is_public and {path.stem, path.stem.removeprefix("cy")} & identifiers:
                text = archive.read(str(path)).decode()
                names = {path.stem, path.stem.removeprefix("cy"), *_CUDA_NAME.findall(text)}
                found |= {(path.stem, name, "") for name in names}
                for class_name, function, parameters in _DECLARATION.findall(text):
                    found.add((path.stem, class_name or function, _types_of(parameters)))
    return found


def _types_of(parameters: str) -> str:
    return re.sub(r"\s+|\w+(?=[,)])", "", parameters)
