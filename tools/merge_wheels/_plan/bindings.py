"""The requirements of cuda-bindings, which admit no release that the selector would refuse."""

from collections.abc import Mapping, Sequence

from merge_wheels._formats.names import release_of
from merge_wheels._read.requires_dist import BINDINGS, Need, admits_major, parse_need

# cuda-python installs the bindings of its own version.
_BRING_BINDINGS = (BINDINGS, "cuda-python")


def plain_requirement(
    needs: Mapping[int, Sequence[Need]], floors: Mapping[int, str]
) -> Need | None:
    """What an install with no extra takes. None where the inputs have bindings only in extras."""
    bindings = [need for own in needs.values() for need in own if need.project == BINDINGS]
    always = [need for need in bindings if not need.extras]
    named = [need for own in needs.values() for need in own if need.project in _BRING_BINDINGS]
    if named and all(need.extras for need in bindings or named):
        return None
    markers = {need.marker for need in always}
    marker = markers.pop() if len(markers) == 1 else ""
    newest = [need for need in needs[max(needs)] if need in always and need.marker in ("", marker)]
    return parse_need(BINDINGS + _range(floors, newest)).but(marker=marker)


def range_of(major: int, floors: Mapping[int, str]) -> Need:
    return parse_need(f"{BINDINGS}>={floors[major]},<{major + 1}")


def held_to_floors(merged: Sequence[Need], floors: Mapping[int, str]) -> list[Need]:
    """A narrower requirement beside each optional one that admits too much, under its marker."""
    optional = [need for need in merged if need.project in _BRING_BINDINGS]
    added = []
    for need in optional:
        labels = {part for extra in need.extras for part in extra.split("-")}
        majors = [major for major in floors if f"cu{major}" in labels] or floors
        allowed = {major: floors[major] for major in majors if admits_major(need, major)}
        if allowed and _admits_others(need, allowed):
            added.append(parse_need(BINDINGS + _range(allowed, [])).but(marker=need.marker))
    for major in floors:  # the selector's advice, `pkg[cu12]`, has to bring them
        if not any(f"cu{major}" in need.extras for need in optional):
            added.append(range_of(major, floors).but(marker=f'extra == "cu{major}"'))
    return added


def _admits_others(need: Need, floors: Mapping[int, str]) -> bool:
    for major in range(min(floors) - 1, max(floors) + 2):
        below = [("<", floors[major])] if major in floors else []
        if admits_major(need._replace(clauses=(*need.clauses, *below)), major):
            return True
    return False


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
