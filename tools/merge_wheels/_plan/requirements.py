"""Merging the inputs' `Requires-Dist`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from merge_wheels._errors import Faults
from merge_wheels._formats.names import canonical, release_of
from merge_wheels._read.requires_dist import BINDINGS, EXTRA, Need, parse_need


class Requirements(NamedTuple):
    lines: list[str]
    new_extras: list[str]
    notes: list[str]


def merge_requirements(
    project: str, needs: Mapping[int, Sequence[Need]], floors: Mapping[int, str]
) -> Requirements:
    """Keep what all majors share, and put the rest under an extra for each major."""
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

    bindings = [need for own in needs.values() for need in own if need.project == BINDINGS]
    always = [need for need in bindings if not need.extras]
    if always or not bindings:
        markers = {need.marker for need in always}
        marker = markers.pop() if len(markers) == 1 else ""
        newest = [
            need for need in needs[max(needs)] if need in always and need.marker in ("", marker)
        ]
        merged.insert(0, parse_need(BINDINGS + _range(floors, newest)).but(marker=marker))
        notes.append(f"a plain install requires '{merged[0].text}'")
        for major, floor in floors.items():
            own_range = parse_need(f"{BINDINGS}>={floor},<{major + 1}").but(marker=marker)
            merged.append(_under_major(own_range, major))
            extras.append(f"cu{major}")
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


def _range(floors: Mapping[int, str], newest: Sequence[Need]) -> str:
    """A specifier that admits each major from its floor on, and nothing in between."""
    first, last = min(floors), max(floors)
    clauses = [f">={floors[first]}"]
    for major in range(first + 1, last + 1):
        if major not in floors:
            clauses.append(f"!={major}.*")
            continue
        _, minor, patch = (*release_of(floors[major]), 0, 0)[:3]
        clauses += (f"!={major}.{older}.*" for older in range(min(minor, 50)))
        clauses += (f"!={major}.{minor}.{older}" for older in range(min(patch, 50)))
    caps = [
        operator + version
        for need in newest
        for operator, version in need.clauses
        if operator in ("<", "<=") and release_of(version)[:1] == (last,)
    ]
    return ",".join([*clauses, *(caps or [f"<{last + 1}"])])
