"""Merging the inputs' `Requires-Dist`.

The requirements of cuda-bindings admit no release that the selector would refuse.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from merge_wheels._errors import Faults, MergeError
from merge_wheels._formats.documents import Stamp
from merge_wheels._formats.names import canonical, release_of
from merge_wheels._formats.variant import Variant
from merge_wheels._read.requires_dist import (
    BINDINGS,
    BRING_BINDINGS,
    EXTRA,
    Need,
    admits_major,
    hull,
    parse_need,
)


class Requirements(NamedTuple):
    lines: list[str]
    new_extras: list[str]
    notes: list[str]


def merge_requirements(
    project: str,
    needs: Mapping[Variant, Sequence[Need]],
    floors: Mapping[Variant, str],
    stamps: Sequence[Stamp],
) -> Requirements:
    """Keep what all majors share, and put the rest under an extra for each major.

    The keys name no torch. `floors` is empty if the builds need no bindings.
    """
    shared = set.intersection(*({need.meaning for need in own} for own in needs.values()))
    merged = [need for need in needs[max(needs)] if need.meaning in shared]
    extras, notes = [], []
    for need in _needed_by_all(project, needs, merged):
        merged.append(need)
        notes.append(f"every major requires some {need.project}, so all get '{need.text}'")
    faults = Faults()
    for variant, own in needs.items():
        differing = [need for need in own if need.meaning not in shared]
        for need in (*differing, *_through_own_extras(project, own, differing, variant)):
            if not _can_move(need):
                faults.append(
                    f"only {variant} requires '{need.text}', and that marker cannot be tied to one "
                    "major; write one line for each `extra == ...` and one for the rest"
                )
            moved = _under_variant(need, variant)
            merged.append(moved)
            extras += moved.extras
            if moved.marker != need.marker:
                notes.append(f"only {variant} requires '{need.text}': now '{moved.text}'")
    faults.raise_any()

    linked = ((s.variant.of_major, text) for s in stamps for text in _toolkit_requirements(s))
    for variant, text in dict.fromkeys(linked):
        merged.append(_under_variant(parse_need(text), variant))
        notes.append(f"added '{merged[-1].text}', for the libraries that {variant} links")
        extras.append(variant.label)

    if not floors:
        extras += (variant.label for variant in needs)  # so that `pkg[cu12]` is always right
        notes.append(f"needs no {BINDINGS}: the driver, its libraries and torch pick the build")
    elif plain := _plain_requirement(needs, floors):
        merged.insert(0, plain)
        notes.append(f"a plain install requires '{plain.text}'")
        merged += (_under_variant(_range_of(v, floors).but(marker=plain.marker), v) for v in floors)
        extras += (variant.label for variant in floors)
    else:
        for need in _held_to_floors(merged, floors):
            extras += need.extras
            merged.append(need)
            notes.append(f"added '{need.text}', as the selector refuses other bindings")
    distinct: dict[object, str] = {}
    for need in merged:
        distinct.setdefault(need.meaning, need.text)
    return Requirements(list(distinct.values()), sorted(set(extras)), notes)


def needs_of_major(alternatives: Sequence[Sequence[Need]]) -> list[Need]:
    """What serves each of a major's builds. Where their bounds differ, a range that holds all."""
    found: list[Need] = []
    if len(alternatives) == 1:
        return list(alternatives[0])
    for place in dict.fromkeys((n.project, n.marker) for own in alternatives for n in own):
        lists = [[n for n in own if (n.project, n.marker) == place] for own in alternatives]
        *_, newest = lists = [own for own in lists if own]
        is_one = len({frozenset(need.meaning for need in own) for own in lists}) == 1
        has_url = any(need.url for own in lists for need in own)
        if has_url and not is_one:
            raise MergeError(
                f"the builds of one major differ in '{newest[0].text}', which is a URL"
            )
        found += newest if is_one else [hull(lists).but()]
    return found


def _needed_by_all(
    project: str, needs: Mapping[Variant, Sequence[Need]], shared: Sequence[Need]
) -> list[Need]:
    """For each project that all majors require with other bounds, a range that holds them all."""
    found = []
    places = dict.fromkeys((need.project, need.marker) for own in needs.values() for need in own)
    for name, marker in places:
        applying = [
            [need for need in own if need.project == name and need.marker in ("", marker)]
            for own in (shared, *needs.values())
        ]
        is_settled = applying.pop(0) or name in (*BRING_BINDINGS, canonical(project))
        if not is_settled and all(applying) and not any(n.url for own in applying for n in own):
            found.append(hull(applying).but(marker=marker))
    return found


def _toolkit_requirements(stamp: Stamp) -> Iterator[str]:
    """Any minor where that will do: torch pins its own, and has to be installable beside this."""
    extras = defaultdict(set)
    for library, extra in stamp.libraries.items():
        if f".so.{stamp.toolkit}" in library or "builtins" in library:
            extras[f"=={stamp.toolkit}.*"].add(extra)
        elif extra == "nvjitlink":  # its header puts the minor into each function's name
            extras[f">={stamp.toolkit},<{stamp.cuda_major + 1}"].add(extra)
        else:
            extras[f"=={stamp.cuda_major}.*"].add(extra)
    for specifier, names in sorted(extras.items()):
        yield f"cuda-toolkit[{','.join(sorted(names))}]{specifier}"
    yield from sorted(set(stamp.add_ons.values()))


def _through_own_extras(
    project: str, own: Sequence[Need], differing: Sequence[Need], variant: Variant
) -> Iterator[Need]:
    """Where `all` requires `project[gpu]` and `gpu` differs, `all-cu12` needs `gpu-cu12`."""
    references = [need for need in own if need.project == canonical(project)]
    split: set[str] = set()
    reached = differing
    while new := {e for need in reached for e in need.extras if _extra_of(e, variant) != e} - split:
        split |= new
        reached = [need for need in references if new.intersection(need.features)]
    for need in references:
        if features := tuple(
            _extra_of(extra, variant) for extra in need.features if extra in split
        ):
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


def _extra_of(extra: str, variant: Variant) -> str:
    return extra if variant.label in extra.split("-") else f"{extra}-{variant}"


def _under_variant(need: Need, variant: Variant) -> Need:
    def rename(match: re.Match[str]) -> str:
        extra = canonical(match[1] or match[2] or "")
        return f'extra == "{_extra_of(extra, variant)}"'

    if need.extras:
        return need.but(marker=EXTRA.sub(rename, need.marker))
    condition = f"({need.marker})" if " or " in need.marker else need.marker
    return need.but(marker=" and ".join(filter(None, [condition, f'extra == "{variant}"'])))


def _plain_requirement(
    needs: Mapping[Variant, Sequence[Need]], floors: Mapping[Variant, str]
) -> Need | None:
    """What an install with no extra takes. None where the inputs have bindings only in extras."""
    bindings = [need for own in needs.values() for need in own if need.project == BINDINGS]
    always = [need for need in bindings if not need.extras]
    named = [need for own in needs.values() for need in own if need.project in BRING_BINDINGS]
    if named and all(need.extras for need in bindings or named):
        return None
    markers = {need.marker for need in always}
    marker = markers.pop() if len(markers) == 1 else ""
    newest = [need for need in needs[max(needs)] if need in always and need.marker in ("", marker)]
    return parse_need(BINDINGS + _range(floors, newest)).but(marker=marker)


def _range_of(variant: Variant, floors: Mapping[Variant, str]) -> Need:
    return parse_need(f"{BINDINGS}>={floors[variant]},<{variant.major + 1}")


def _held_to_floors(merged: Sequence[Need], floors: Mapping[Variant, str]) -> list[Need]:
    """A narrower requirement beside each optional one that admits too much, under its marker."""
    optional = [need for need in merged if need.project in BRING_BINDINGS]
    added = []
    for need in optional:
        labels = {part for extra in need.extras for part in extra.split("-")}
        variants = [variant for variant in floors if variant.label in labels] or floors
        allowed = {
            variant: floors[variant] for variant in variants if admits_major(need, variant.major)
        }
        if allowed and _admits_others(need, allowed):
            added.append(parse_need(BINDINGS + _range(allowed, [])).but(marker=need.marker))
    for variant in floors:  # the selector's advice, `pkg[cu12]`, has to bring them
        if not any(variant.label in need.extras for need in optional):
            added.append(_range_of(variant, floors).but(marker=f'extra == "{variant}"'))
    return added


def _admits_others(need: Need, floors: Mapping[Variant, str]) -> bool:
    by_major = _by_major(floors)
    for major in range(min(by_major) - 1, max(by_major) + 2):
        below = [("<", by_major[major])] if major in by_major else []
        if admits_major(need._replace(clauses=(*need.clauses, *below)), major):
            return True
    return False


def _by_major(floors: Mapping[Variant, str]) -> dict[int, str]:
    """The floors by the major of cuda-bindings that each belongs to."""
    return {variant.major: floor for variant, floor in floors.items()}


def _range(floors: Mapping[Variant, str], newest: Sequence[Need]) -> str:
    """A specifier that admits each major from its floor on, and nothing in between."""
    by_major = _by_major(floors)
    first, last = min(by_major), max(by_major)
    clauses = [f">={by_major[first]}"]
    for major in range(first + 1, last + 1):
        if major not in by_major:
            clauses.append(f"!={major}.*")
            continue
        _, minor, patch = (*release_of(by_major[major]), 0, 0)[:3]
        clauses += (f"!={major}.{older}.*" for older in range(min(minor, 50)))
        clauses += (f"!={major}.{minor}.{older}" for older in range(min(patch, 50)))
    caps = [
        operator + version
        for need in newest
        for operator, version in need.clauses
        if operator in ("<", "<=") and release_of(version)[:1] == (last,)
    ]
    return ",".join([*clauses, *(caps or [f"<{last + 1}"])])
