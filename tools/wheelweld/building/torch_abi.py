"""What a build's binaries need of torch: the very release, or any from some release on."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from merge_wheels import Stamp
from merge_wheels._inspection import torch_used_by
from wheelweld import memos
from wheelweld.building.builder import BuildRequest
from wheelweld.building.spec import CachePolicy
from wheelweld.checking.archive import open_archive
from wheelweld.config.platforms import PLATFORMS, host_platform
from wheelweld.config.targets import Target
from wheelweld.console import Progress, first_few
from wheelweld.cuda.torch import names_torch
from wheelweld.environments.cache import cache_folder, locked
from wheelweld.environments.downloads import fetch_wheel
from wheelweld.environments.uv import UnresolvableError, resolver_settings
from wheelweld.errors import WheelweldError
from wheelweld.wheels import merger_errors, read_metadata

_STABLE_HEADER = re.compile(r"torch/include/torch/csrc/(stable/c|inductor/aoti_torch)/.*\.h")


def settle_torch(
    request: BuildRequest, stamp: Stamp, wheel: Path, policy: CachePolicy, progress: Progress
) -> tuple[Stamp, list[str]]:
    """`stamp`, whose build had torch, with what `wheel` needs of it; and a note on a floor."""
    version = stamp.built_with["torch"]
    with merger_errors(f"{request.label} built a bad wheel"):
        use = torch_used_by(wheel)
    allowed = _allowed_by(wheel)
    if use.cxx_abi:
        if not allowed.contains(version, prereleases=True):
            raise WheelweldError(
                f"{wheel.name} requires torch{allowed}, and works only with torch {version}, "
                "whose C++ ABI it was built against",
                fix="build against releases in that range, or widen it",
            )
        return replace(stamp, torch=version), []
    if not use.functions:
        return stamp, []
    if request.dev:
        floor, reason = _release(Version(version)), "which it was built with, as --dev tries none"
    else:
        with progress.task(f"{request.label}: find the oldest torch that has its functions"):
            floor, reason = _cached_floor(request, Version(version), allowed, use.functions, policy)
    note = f"{stamp.variant} keeps to torch's stable ABI, and its floor is torch {floor}, {reason}"
    return replace(stamp, torch_floor=floor), [note]


def _allowed_by(wheel: Path) -> SpecifierSet:
    lines = filter(names_torch, read_metadata(wheel).get_all("Requires-Dist", []))
    outright = (needed for needed in map(Requirement, lines) if not needed.marker)
    return SpecifierSet(",".join(str(needed.specifier) for needed in outright))


def _cached_floor(
    request: BuildRequest,
    built: Version,
    allowed: SpecifierSet,
    functions: frozenset[str],
    policy: CachePolicy,
) -> tuple[str, str]:
    spec = request.spec
    target = spec.target or Target(host_platform(), spec.python)
    if not policy.enabled:
        return _find_floor(built, allowed, functions, target)
    key = memos.cache_key(_release(built), allowed, functions, target, resolver_settings())
    with locked(entry := cache_folder("floors") / key):
        found = memos.load(entry / "torch.json", lambda saved: (str(saved[0]), str(saved[1])))
        if found is None or not policy.results:
            found = _find_floor(built, allowed, functions, target)
            memos.save(entry / "torch.json", found)
    return found


def _find_floor(
    built: Version, allowed: SpecifierSet, functions: Collection[str], target: Target
) -> tuple[str, str]:
    """A bisection, as torch never takes such a function away. The oldest is the likeliest."""
    older = (f"{built.major}.{minor}" for minor in range(built.minor))
    untried = [one for one in older if f"{one}.0" in allowed or f"{one}.99" in allowed]
    floor, reason, place = _release(built), "as no older one is allowed and on the index", 0
    while untried:
        release = untried[place]
        if (wheel := _smallest_wheel(release, target)) is None:
            del untried[place]
        elif lacking := sorted(set(functions) - _stable_functions(wheel)):
            reason = f"as {release} lacks {', '.join(first_few(lacking, most=3))}"
            untried = untried[place + 1 :]
        else:
            floor, untried = release, untried[:place]
        place = len(untried) // 2
    return floor, reason


def _smallest_wheel(release: str, target: Target) -> Path | None:
    """Every build of a release has the same headers, and PyPI's for Windows has no CUDA."""
    for place in dict.fromkeys([replace(target, platform=PLATFORMS["win-64"]), target]):
        try:
            return fetch_wheel(f"torch=={release}.*", place, "--resolution=lowest")
        except UnresolvableError:
            continue
    return None


def _stable_functions(torch: Path) -> set[str]:
    """At least those: what its headers declare, or with none, what its libraries export."""
    with open_archive(torch) as archive:
        if headers := list(filter(_STABLE_HEADER.fullmatch, archive.members)):
            return {name for h in headers for name in re.findall(r"(\w+)\s*\(", archive.text(h))}
        binaries = filter(None, map(archive.binary, archive.members))
        return {name for binary in binaries for name in binary.exports}


def _release(version: Version) -> str:
    return f"{version.major}.{version.minor}"
