"""The compatibility tags of the merged wheel."""

import re
from collections.abc import Sequence

from merge_wheels._errors import Faults
from merge_wheels._read.wheel import Wheel

_VERSIONED = re.compile(r"(manylinux|musllinux|macosx)_(\d+)_(\d+)_(.+)")
_LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_ONLY_WHERE_BUILT = (999, 0)  # a plain `linux` tag promises less than any manylinux

_Kind = tuple[str, str]  # system and architecture


def check_tags(wheel: Wheel, faults: Faults) -> None:
    """A renamed file must not pass for another Python or architecture."""
    tags = [tag.split("-") for tag in wheel.wheel_file.all("Tag") if tag.count("-") == 2]
    inside = [{part for tag in tags for part in tag[at].split(".")} for at in range(3)]
    name = wheel.name
    architectures = {_parse(tag)[0][1] for tag in name.platform.split(".")}
    if tags and not (
        inside[0] >= set(name.python.split("."))
        and inside[1] >= set(name.abi.split("."))
        and {_parse(tag)[0][1] for tag in inside[2]} >= architectures
    ):
        listed = ", ".join(wheel.wheel_file.all("Tag"))
        faults.append(f"{wheel.path}: its WHEEL file has other tags than its name: {listed}")


def strictest_platform(wheels: Sequence[Wheel]) -> str | None:
    """The platform tags that hold for all `wheels`, or None if there is no such system."""
    supported = [_by_kind(wheel.name.platform) for wheel in wheels]
    tags: list[str] = []
    for kind in supported[-1]:
        if all(kind in kinds for kinds in supported):
            strictest = max(reversed(supported), key=lambda kinds: min(kinds[kind].values()))
            tags += strictest[kind]
    return ".".join(tags) or None


def _by_kind(platform: str) -> dict[_Kind, dict[str, tuple[int, int]]]:
    kinds: dict[_Kind, dict[str, tuple[int, int]]] = {}
    for tag in platform.split("."):
        kind, version = _parse(tag)
        kinds.setdefault(kind, {})[tag] = version
    return kinds


def _parse(tag: str) -> tuple[_Kind, tuple[int, int]]:
    if match := _VERSIONED.fullmatch(tag):
        return (match[1], match[4]), (int(match[2]), int(match[3]))
    system, _, architecture = tag.partition("_")
    if system in _LEGACY or system == "linux":
        return ("manylinux", architecture), _LEGACY.get(system, _ONLY_WHERE_BUILT)
    return (system, architecture or system), (0, 0)
