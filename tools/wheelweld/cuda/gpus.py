"""The GPU table: models, the toolkits and torch builds that have code for each, and drivers."""

import re
from typing import NamedTuple

Capability = tuple[int, int]
Release = tuple[int, int]  # a toolkit's X.Y


class Majors(NamedTuple):
    """The CUDA majors that something may be of. None leaves that end open."""

    oldest: int | None
    newest: int | None

    def __str__(self) -> str:
        if self.oldest is None:
            return f"CUDA {self.newest} or older"
        if self.newest is None:
            return f"CUDA {self.oldest} or newer"
        return "CUDA " + " or ".join(map(str, range(self.oldest, self.newest + 1)))

    def are_newer_than(self, major: int) -> bool:
        return self.oldest is not None and self.oldest > major

    def include(self, major: int) -> bool:
        return not self.are_newer_than(major) and (self.newest is None or major <= self.newest)


class _Row(NamedTuple):
    models: str  # a pattern for the names that the test matrix may use
    first_toolkit: Release = (11, 0)
    dropped_in: int = 99  # the first major that cannot compile for it
    default: bool = False  # the GPU that stands for its generation


_GPUS: dict[Capability, _Row] = {
    (3, 5): _Row("k20|k40", dropped_in=12),
    (3, 7): _Row("k80", dropped_in=12),
    (5, 0): _Row("m10", dropped_in=13),
    (5, 2): _Row("m4|m6|m40|m60|gtx9[5-8]0(ti)?", dropped_in=13),
    (5, 3): _Row("tx1", dropped_in=13),
    (6, 0): _Row("g?p100", dropped_in=13),
    (6, 1): _Row("p4|p6|p40|p[1-6]000|gtx10[5-8]0(ti)?|titanxp", dropped_in=13),
    (6, 2): _Row("tx2", dropped_in=13),
    (7, 0): _Row("g?v100s?|titanv", dropped_in=13, default=True),
    (7, 2): _Row("xavier", dropped_in=13),
    (7, 5): _Row("t4g?|gtx16[56]0(ti)?|rtx20[6-8]0(ti)?|rtx8000|titanrtx", default=True),
    (8, 0): _Row("a30|a100|a800", default=True),
    (8, 6): _Row("a2|a10g?|a16|a40|(rtx)?a[2-6][05]00|rtx30[5-9]0(ti)?", (11, 1), default=True),
    (8, 7): _Row("orin", (11, 4)),
    (8, 9): _Row("l2|l4|l20|l40s?|rtx40[5-9]0(ti)?|rtx[2-6][05]00ada", (11, 8)),
    (9, 0): _Row("h20|h100|h200|h800|gh200", (11, 8), default=True),
    (10, 0): _Row("b100|g?b200", (12, 8), default=True),
    (10, 3): _Row("g?b300", (12, 9)),
    (10, 7): _Row("rubin", (13, 4)),
    (11, 0): _Row("thor", (13, 0), default=True),
    (12, 0): _Row("rtx50[5-9]0(ti)?|rtxpro[2-6][05]00", (12, 8), default=True),
    (12, 1): _Row("gb10|spark", (12, 9)),
}
_ONLY_BESIDE_ARM = {(11, 0)}

# The first driver that knows each toolkit's PTX. Any driver of a major runs its machine code.
_DRIVERS: dict[Release, int] = {
    (11, 0): 450,
    (11, 4): 470,
    (11, 8): 520,
    (12, 0): 525,
    (12, 1): 530,
    (12, 2): 535,
    (12, 3): 545,
    (12, 4): 550,
    (12, 5): 555,
    (12, 6): 560,
    (12, 7): 565,
    (12, 8): 570,
    (12, 9): 575,
    (13, 0): 580,
    (13, 1): 590,
    (13, 2): 595,
    (13, 3): 610,
    (13, 4): 615,
    (13, 5): 620,
}
NEWEST_MAJOR = max(_DRIVERS)[0]


def release_of(version: str) -> Release:
    major, minor, *_ = f"{version}.0".split(".")
    return int(major), int(minor)


def capability_of(gpu: str) -> Capability | None:
    """Of a name such as `h100`, `tesla-v100-16gb`, `rtx-4090` or `sm_90`. None if it is unknown."""
    if by_number := re.fullmatch(r"sm[-_]?(\d\d?)(\d)", gpu):
        return int(by_number[1]), int(by_number[2])
    name = re.sub(r"(?<![a-z])(rtx|gtx|pro|rtxpro|titan)[-_]", r"\1", gpu)
    name = re.sub(r"[-_]ada\b", "ada", name)
    for capability, row in _GPUS.items():
        if re.search(rf"(^|[-_.]|tesla)({row.models})($|[-_.])", name):
            return capability
    return None


def compiled_by(toolkit: Release) -> list[Capability]:
    """The capabilities of the table that this toolkit's nvcc takes."""
    return [
        capability
        for capability, row in _GPUS.items()
        if row.first_toolkit <= toolkit and toolkit[0] < row.dropped_in
    ]


def generations(toolkit: Release, *, arm: bool) -> list[Capability]:
    """One capability for each generation from Volta on. The rest of it runs that code too."""
    return [
        capability
        for capability in compiled_by(toolkit)
        if _GPUS[capability].default and (arm or capability not in _ONLY_BESIDE_ARM)
    ]


def first_toolkit(capability: Capability) -> Release | None:
    """The oldest toolkit that compiles for exactly this capability."""
    return _GPUS[capability].first_toolkit if capability in _GPUS else None


def first_toolkit_with_code(capability: Capability) -> Release | None:
    """The oldest toolkit whose machine code this GPU runs: that of the first of its family."""
    return first_toolkit((capability[0], 0))


def oldest_of_torch(build: Release, torch: Release) -> Capability:
    """The oldest GPU that a torch release has code for, in its build for that toolkit."""
    if build[0] == 12 and build >= (12, 8):
        return (7, 0) if (2, 8) <= torch <= (2, 10) else (7, 5)
    return min(compiled_by(build), default=min(_GPUS))


def oldest_driver(major: int) -> int:
    """A major that the table does not have is held to the nearest that it has."""
    return _DRIVERS[max(min(major, NEWEST_MAJOR), min(_DRIVERS)[0]), 0]


def driver_for_ptx(toolkit: Release) -> int | None:
    """None for a toolkit that is newer than the table."""
    return next((driver for release, driver in _DRIVERS.items() if release >= toolkit), None)


def toolkit_of_ptx(major: int, minor: int) -> Release:
    """PTX 9.5 is CUDA 13.5's. CUDA 12.6 brought no version of its own, so 8.8 is 12.9's."""
    if major == 8 and minor >= 6:
        return 12, minor + 1
    return major + 4, minor
