"""One wheel's `Requires-Dist` lines, and what they say about its CUDA major."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from merge_wheels._errors import MergeError
from merge_wheels._formats.names import canonical, release_of
from merge_wheels._read.wheel import Wheel

BINDINGS = "cuda-bindings"
# cuda-python installs the bindings of its own version.
BRING_BINDINGS = (BINDINGS, "cuda-python")
TORCH = "torch"

# As `packaging` prints a marker: single spaces and double quotes.
EXTRA = re.compile(r'\bextra == "([^"]*)"|"([^"]*)" == extra\b')

_NAME = r"[A-Za-z0-9]+(?:[._-][A-Za-z0-9]+)*"
_CLAUSE = r"(?:[=!]=\d+(?:\.\d+)*(?:\.\*)?|[<>]=?\d+(?:\.\d+)*)"
_TEST = (
    r'(?:extra == "[a-z0-9]+(?:-[a-z0-9]+)*"'
    r'|(?:python_version|sys_platform|platform_system|platform_machine) (?:[=!<>]=|[<>]) "[\w.]+")'
)
_PLAIN = re.compile(
    rf"({_NAME})(?:\[({_NAME})\])?({_CLAUSE}(?:,{_CLAUSE})*)?(?:; ({_TEST}(?: and {_TEST})*))?",
    re.ASCII,
)
_LOWER_BOUNDS = (">=", ">", "==", "~=", "===")


class Need(NamedTuple):
    text: str
    project: str
    features: tuple[str, ...]  # the extras of that project
    clauses: tuple[tuple[str, str], ...]  # operator and version
    url: str
    marker: str

    @property
    def extras(self) -> list[str]:
        """The extras of the requiring wheel that bring it in."""
        return [canonical(left or right) for left, right in EXTRA.findall(self.marker)]

    @property
    def meaning(self) -> tuple[object, ...]:
        return self[1:]

    def but(self, *, project: str | None = None, marker: str | None = None) -> "Need":
        project, marker = project or self.project, self.marker if marker is None else marker
        text = project + (f"[{','.join(self.features)}]" if self.features else "")
        text += f" @ {self.url} " if self.url else ",".join(map("".join, self.clauses))
        return parse_need(f"{text}; {marker}" if marker else text.rstrip())


def parse_needs(wheel: Wheel) -> list[Need]:
    needs = []
    for line in wheel.metadata.all("Requires-Dist"):
        try:
            needs.append(parse_need(re.sub(r"\r?\n", "", line)))
        except ValueError:
            raise MergeError(f"{wheel.path}: has an invalid requirement: {line!r}") from None
    return needs


def parse_need(text: str) -> Need:
    # Importing packaging's parser takes a third as long as a whole merge, so it gets only the
    # lines that are not already in their plainest form.
    match = _PLAIN.fullmatch(text)
    if match is None:
        return parse_any_need(text)
    project, feature, specifier, marker = match.groups("")
    clauses = _in_order(re.findall(r"([=!<>]+)([^,]+)", specifier))
    features = (canonical(feature),) if feature else ()
    return Need(text, canonical(project), features, clauses, "", marker)


def parse_any_need(text: str) -> Need:
    from packaging.requirements import Requirement

    parsed = Requirement(text)
    clauses = _in_order([(clause.operator, clause.version) for clause in parsed.specifier])
    features = tuple(sorted(map(canonical, parsed.extras)))
    marker = str(parsed.marker or "")
    return Need(text, canonical(parsed.name), features, clauses, parsed.url or "", marker)


def admits_major(need: Need, major: int) -> bool:
    """Whether some release of `major` satisfies `need`."""
    return admits_series(need, (major,))


def admits_series(need: Need, series: tuple[int, ...]) -> bool:
    """Whether some release whose numbers start with `series` satisfies `need`."""
    candidates = {series, (*series, 999)}
    for _, version in need.clauses:
        if (release := release_of(version))[: len(series)] == series:
            candidates |= {release, (*release, 1), (*release[:-1], release[-1] + 1)}
    return any(
        release[: len(series)] == series
        and all(_satisfies(release, *clause) for clause in need.clauses)
        for release in candidates
    )


def pinned_release(need: Need) -> tuple[int, ...]:
    """The X.Y that `need` admits alone, if there is one."""
    for operator, version in need.clauses:
        major, minor, *_ = (*release_of(version), 0, 0)
        others = [(major, minor - 1), (major, minor + 1), (major, 999), (major + 1,)]
        if operator in _LOWER_BOUNDS and not any(admits_series(need, other) for other in others):
            return major, minor
    return ()


def floor_of(needs: Sequence[Need], major: int) -> str:
    """The oldest cuda-bindings of `major` that a wheel accepts in any environment."""

    def floor(together: Iterable[Need]) -> tuple[int, ...]:
        clauses = (clause for need in together for clause in need.clauses)
        bounds = (release_of(version) for op, version in clauses if op in _LOWER_BOUNDS)
        return max((bound for bound in bounds if bound[:1] == (major,)), default=())

    bindings = [need for need in needs if need.project == BINDINGS]
    always = [need for need in bindings if not need.extras]
    if floor(always):
        # Only lines with one marker, or with none, are sure to apply together.
        markers = {need.marker for need in always}
        floors = [floor(need for need in always if need.marker in ("", m)) for m in markers]
    else:
        floors = [bound for need in bindings if (bound := floor([need]))]
    return ".".join(map(str, min(floors, default=()) or (major,)))


def hull(alternatives: Sequence[Sequence[Need]]) -> Need:
    """A requirement that admits all that any of these lists of one project's requirements does."""

    def by_release(clause: tuple[str, str]) -> tuple[int, ...]:
        return (*release_of(clause[1]), 0, 0, 0, 0, 0)[:6]

    clauses = [[c for need in own for c in _as_bounds(need.clauses)] for own in alternatives]
    lows = [max((c for c in own if c[0] == ">="), key=by_release, default=None) for own in clauses]
    highs = [min((c for c in own if "<" in c[0]), key=by_release, default=None) for own in clauses]
    bounds = [c for c in clauses[0] if c[0] == "!=" and all(c in own for own in clauses)]
    if all(lows):
        bounds.append(min(filter(None, lows), key=by_release))
    if all(highs):
        bounds.append(max(filter(None, highs), key=lambda c: (by_release(c), c[0])))
    features = set.intersection(*({f for n in own for f in n.features} for own in alternatives))
    return alternatives[0][0]._replace(features=tuple(sorted(features)), clauses=_in_order(bounds))


def _as_bounds(clauses: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    for operator, version in clauses:
        public, release = version.partition("+")[0].removesuffix(".*"), release_of(version)
        if operator not in _LOWER_BOUNDS or not release:
            yield operator, version
            continue
        yield ">=", public
        if operator == "~=" or version.endswith("*"):
            *first, last = release[:-1] if operator == "~=" else release
            yield "<", ".".join(map(str, [*first, last + 1]))
        elif operator.startswith("=="):
            yield "<=", public


def _satisfies(release: tuple[int, ...], operator: str, version: str) -> bool:
    """By release numbers alone: a pre-release belongs to the major that it leads up to."""
    bound = release_of(version)
    mine, theirs = ((*numbers, 0, 0, 0, 0, 0)[:6] for numbers in (release, bound))
    equal = mine[: len(bound)] == bound if version.endswith("*") else mine == theirs
    return {
        "==": equal,
        "===": equal,
        "!=": not equal,
        "~=": mine >= theirs and mine[: len(bound) - 1] == bound[:-1],
        ">=": mine >= theirs,
        "<=": mine <= theirs,
        ">": mine > theirs,
        "<": mine < theirs,
    }[operator]


def _in_order(clauses: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """Lower bounds first, then exclusions, then upper bounds."""
    return tuple(sorted(set(clauses), key=lambda c: (">~=!<".index(c[0][0]), release_of(c[1]), c)))
