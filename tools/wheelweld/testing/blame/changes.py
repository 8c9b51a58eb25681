"""What differs between two locks, and which of those changes cannot be made alone."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from wheelweld.testing.jobs.lock import Lock


@dataclass(frozen=True)
class Change:
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old is None:
            return f"the addition of {self.name} {self.new}"
        if self.new is None:
            return f"the removal of {self.name} {self.old}"
        if self.old == self.new:
            return f"a new build of {self.name} {self.new}"
        return f"{self.name} {self.old} to {self.new}"


def package_changes(old: Lock, new: Lock) -> list[Change]:
    changes = []
    for name in sorted({*old.packages, *new.packages}):
        before, after = old.packages.get(name), new.packages.get(name)
        if not (before and after and before.identity == after.identity):
            versions = (locked.version if locked else None for locked in (before, after))
            changes.append(Change(name, *versions))
    return changes


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    return [Change(name, old.get(name), new.get(name)) for name in names]


def steps_between(old: Lock, new: Lock, first: Collection[str]) -> list[frozenset[str]]:
    """For each change, the packages that must move with it for all requirements to hold.

    A step comes after those that it contains. The steps of `first` come as early as that allows.
    """
    forces: dict[str, set[str]] = {change.name: set() for change in package_changes(old, new)}
    for name in forces:
        forces[name] |= forces.keys() & _unmet(name, new, old)
        for other in forces.keys() & _unmet(name, old, new):
            forces[other].add(name)
    steps = {name: _reachable(name, forces) for name in forces}
    early = {other for name in first for other in steps.get(name, ())}
    order = sorted(steps, key=lambda name: (name not in early, len(steps[name])))
    return list(dict.fromkeys(steps[name] for name in order))


def prerequisites(names: frozenset[str], steps: Sequence[frozenset[str]]) -> frozenset[str]:
    """Those of `names` that are steps of their own within a larger one, and so came before it."""
    inner = (step for step in steps if any(step < outer <= names for outer in steps))
    return frozenset().union(*inner)


def _unmet(name: str, own: Lock, other: Lock) -> Iterator[str]:
    """The packages of `other` that `name`, as `own` has it, cannot live with or without."""
    for line in own.packages[name].requires if name in own.packages else ():
        requirement = Requirement(line)
        found = other.packages.get(requirement.name)
        if not found or (found.version and not requirement.specifier.contains(found.version, True)):
            yield requirement.name


def _reachable(start: str, edges: Mapping[str, set[str]]) -> frozenset[str]:
    found = [start]
    for name in found:
        found += edges[name].difference(found)
    return frozenset(found)
