"""Merging the inputs' `Requires-Dist`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from merge_wheels._errors import Faults
from merge_wheels._formats.names import canonical
from merge_wheels._plan.bindings import held_to_floors, plain_requirement, range_of
from merge_wheels._read.requires_dist import BINDINGS, EXTRA, Need, parse_need


class Requirements(NamedTuple):
    lines: list[str]
    new_extras: list[str]
    notes: list[str]


def merge_requirements(
    project: str,
    needs: Mapping[int, Sequence[Need]],
    floors: Mapping[int, str],
    components: Mapping[int, set[str]],
) -> Requirements:
    """Keep what all majors share, and put the rest under an extra for each major.

    `floors` is empty if the builds need no bindings. `components` are extras of cuda-toolkit.
    """
    shared = set.intersection(*({need.meaning for need in own} for own in needs.values()))
    merged = [need for need in needs[max(needs)] if need.meaning in shared]
    extras, notes = [], []
    faults = Faults()
    for major, own in needs.items():
        differing = [need for need in own if need.meaning not in shared]
        for need in (*differing, *_through_own_extras(project, own, differing, major)):
            if not _can_move(need):
                faults.append(
                    f"only cu{major} requires '{need.text}', and that marker cannot be tied to one "
                    "major; write one line for each `extra == ...` and one for the rest"
                )
            moved = _under_major(need, major)
            merged.append(moved)
            extras += moved.extras
            if moved.marker != need.marker:
                notes.append(f"only cu{major} requires '{need.text}': now '{moved.text}'")
    faults.raise_any()

    for major, own_components in components.items():
        if own_components:
            # Any minor: torch pins its own, and has to be installable beside this wheel.
            text = f"cuda-toolkit[{','.join(sorted(own_components))}]=={major}.*"
            merged.append(_under_major(parse_need(text), major))
            notes.append(f"for the libraries that cu{major} links: '{merged[-1].text}'")
            extras.append(f"cu{major}")

    if not floors:
        extras += (f"cu{major}" for major in needs)  # so that `pkg[cu12]` is always right
        notes.append(f"needs no {BINDINGS}: the driver, its libraries and torch pick the build")
    elif plain := plain_requirement(needs, floors):
        merged.insert(0, plain)
        notes.append(f"a plain install requires '{plain.text}'")
        merged += (_under_major(range_of(m, floors).but(marker=plain.marker), m) for m in floors)
        extras += (f"cu{major}" for major in floors)
    else:
        for need in held_to_floors(merged, floors):
            extras += need.extras
            merged.append(need)
            notes.append(f"added '{need.text}', as the selector refuses other bindings")
    distinct: dict[object, str] = {}
    for need in merged:
        distinct.setdefault(need.meaning, need.text)
    return Requirements(list(distinct.values()), sorted(set(extras)), notes)


def _through_own_extras(
    project: str, own: Sequence[Need], differing: Sequence[Need], major: int
) -> Iterator[Need]:
    """Where `all` requires `project[gpu]` and `gpu` differs, `all-cu12` needs `gpu-cu12`."""
    references = [need for need in own if need.project == canonical(project)]
    split: set[str] = set()
    reached = differing
    while new := {e for need in reached for e in need.extras if _extra_of(e, major) != e} - split:
        split |= new
        reached = [need for need in references if new.intersection(need.features)]
    for need in references:
        if features := tuple(_extra_of(extra, major) for extra in need.features if extra in split):
            yield need._replace(features=features).but()


def _can_move(need: Need) -> bool:
    """Whether the marker names no extra, or can hold only through an `extra == ...`."""

    def needs_extra(flat: str) -> bool:
        return all("@" in alternative for alternative in flat.split(" or "))

    shape = re.sub(r'"[^"]*"', "_", EXTRA.sub("@", need.marker))
    if "extra" in shape:
        return False
    for _ in range(shape.count("(")):
        shape = re.sub(r"\(([^()]*)\)", lambda group: "@" if needs_extra(group[1]) else "_", shape)
    return not need.extras or needs_extra(shape)


def _extra_of(extra: str, major: int) -> str:
    return extra if f"cu{major}" in extra.split("-") else f"{extra}-cu{major}"


def _under_major(need: Need, major: int) -> Need:
    def rename(match: re.Match[str]) -> str:
        extra = canonical(match[1] or match[2] or "")
        return f'extra == "{_extra_of(extra, major)}"'

    if need.extras:
        return need.but(marker=EXTRA.sub(rename, need.marker))
    condition = f"({need.marker})" if " or " in need.marker else need.marker
    return need.but(marker=" and ".join(filter(None, [condition, f'extra == "cu{major}"'])))
