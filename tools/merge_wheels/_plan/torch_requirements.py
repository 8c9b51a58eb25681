"""The requirements of torch that admit the releases which the builds work with."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from merge_wheels._formats.names import list_variants, release_of
from merge_wheels._formats.variant import Variant
from merge_wheels._read.inputs import Input
from merge_wheels._read.requires_dist import TORCH, Need, parse_need

# PyPI has each release of torch for one CUDA major. This is the first release for each.
_FIRST_ON_PYPI = {12: (2, 1), 13: (2, 11)}


def torch_needs(builds: Sequence[Input]) -> list[Need]:
    """What admits every torch that one of `builds` works with. Nothing, if one works with any."""
    if all(build.variant.torch for build in builds):
        return [parse_need(TORCH + _only(builds))]
    floors = [build.variant.torch_release or build.torch_floor for build in builds]
    if not all(floors):
        return []
    need = parse_need(f"{TORCH}>={min(floors, key=release_of)}")
    own = [one for one in builds[-1].needs if one.project == TORCH]
    if own and all(one.extras for one in own):  # a package that can do without torch still can
        return [need.but(marker=one.marker) for one in own]
    return [need]


def is_on_pypi(variant: Variant) -> bool:
    return _major_on_pypi(variant.torch) == variant.major


def torch_notes(builds: Sequence[Input]) -> Iterator[str]:
    for need in torch_needs(builds):
        yield f"added '{need.text}', for what the binaries take from torch"
    if unknown := [b.variant for b in builds if b.torch.cxx_abi and not b.variant.torch]:
        yield (
            f"warning: torch's C++ ABI is used by {list_variants(unknown)}, and nothing says of "
            "which release, so no other can be refused. Build with torch among the build "
            f"requirements, or merge with labels such as {Variant(unknown[0].major, (2, 9))}=PATH"
        )
    variants = [build.variant for build in builds]
    newest = max(variant.torch for variant in variants)
    if (major := _major_on_pypi(newest)) and not any(map(Variant(major, newest).fits, variants)):
        yield (
            "warning: with no torch installed, a plain install from PyPI takes the one of "
            f"{Variant(major, newest)}, for which there is no build"
        )


def _major_on_pypi(release: tuple[int, ...]) -> int | None:
    majors = [major for major, first in _FIRST_ON_PYPI.items() if first <= release < (3,)]
    return max(majors, default=None)


def _only(builds: Sequence[Input]) -> str:
    """A specifier has no `or`, so this is the range of the releases less those in between."""
    by_release = {build.variant.torch: build for build in builds}
    releases = sorted(by_release)
    first, last = by_release[releases[0]], by_release[releases[-1]]
    clauses = [f">={first.torch_abi}"]
    for (major, minor), (next_major, next_minor) in pairwise(releases):
        if major == next_major:
            clauses += (f"!={major}.{between}.*" for between in range(minor + 1, next_minor))
    major, minor = releases[-1]
    is_final = last.torch_abi == last.variant.torch_release
    return ",".join([*clauses, f"<{major}.{minor + 1}" if is_final else f"<={last.torch_abi}"])
