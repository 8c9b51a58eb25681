"""Naming the change that broke a job, by rerunning it in mixtures of its last good run and this."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement

from wheelweld.errors import WheelweldError
from wheelweld.testing.jobs.bisection import Bisection
from wheelweld.testing.jobs.lock import Lock
from wheelweld.testing.jobs.ready import Evidence, ReadyJob
from wheelweld.testing.suites import WHOLE_JOB, Failure

_MACHINE_FACTS = ("python", "gpu", "driver", "driver-mode")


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
    if name not in own.packages:
        return
    for line in own.packages[name].requires:
        requirement = Requirement(line)
        found = other.packages.get(requirement.name)
        if not found or (found.version and not requirement.specifier.contains(found.version, True)):
            yield requirement.name


def _reachable(start: str, edges: Mapping[str, set[str]]) -> frozenset[str]:
    found = [start]
    for name in found:
        found += edges[name].difference(found)
    return frozenset(found)


@dataclass(frozen=True)
class Culprit:
    changes: Sequence[Change]
    failures: Sequence[Failure]
    prerequisites: Sequence[Change] = ()
    """Requirements allow `changes` only after these, which break nothing on their own."""

    def __str__(self) -> str:
        verb = "breaks" if len(self.changes) == 1 else "together break"
        sentence = f"{_all(self.changes)} {verb} {_these(self.failures)}"
        if self.prerequisites:
            sentence += f" (it needs {_all(self.prerequisites)}, harmless alone)"
        return sentence


@dataclass
class Blame:
    earlier: str | None = None
    """Whether the run before this one passed or failed. None if there was none."""
    changes: Sequence[Change] = ()
    other_changes: Sequence[Change] = ()
    """To Python, the machine and the packages of --python. No rerun can undo those."""
    culprits: list[Culprit] = field(default_factory=list)
    flaky: Sequence[Failure] = ()
    unexplained: Sequence[Failure] = ()
    """They fail with the last good run's packages too."""
    reruns: int = 0
    doubts: list[str] = field(default_factory=list)

    def findings(self) -> Iterator[tuple[str, Sequence[Failure]]]:
        """Each as a sentence, with the tests that it speaks of."""
        yield from ((str(culprit), culprit.failures) for culprit in self.culprits)
        if self.flaky:
            yield (
                f"flaky: {_these(self.flaky)} failed, then passed in the same environment",
                self.flaky,
            )
        if self.unexplained:
            cause = f"{_these(self.unexplained)} failed with the last good run's packages too"
            yield f"no package is to blame: {cause}", self.unexplained


def _all(changes: Sequence[Change]) -> str:
    return " and ".join(map(str, changes))


def _these(failures: Sequence[Failure]) -> str:
    if not all(failure.suite for failure in failures):
        return "the job"
    return "this test" if len(failures) == 1 else f"these {len(failures)} tests"


@dataclass(frozen=True)
class Run:
    lock: Lock
    loaded: Mapping[str, str]

    @property
    def surroundings(self) -> dict[str, str]:
        """Without the paths in brackets, which differ from one runner to the next."""
        names = list(_MACHINE_FACTS)
        if "(wheels" not in self.loaded.get("toolkit", ""):  # or it is among the lock's packages
            names.append("toolkit")
        facts = {n: self.loaded[n].partition(" (")[0] for n in names if n in self.loaded}
        return facts | {f"{name} of --python": v for name, v in self.lock.beneath.items()}


def assign_blame(
    blame: Blame, ready: ReadyJob, good: Run, now: Run, failures: frozenset[Failure]
) -> None:
    """Fill in `blame`. With no `failures`, that is only what has changed."""
    blame.changes = package_changes(good.lock, now.lock)
    blame.other_changes = differences(good.surroundings, now.surroundings)
    if not failures:
        return
    ours = [package.name for package in ready.trial.wheels]
    # A package cannot be tested without its wheel, so one that is new is never taken away.
    new = [name for name in ours if name not in good.lock.packages]
    steps = steps_between(good.lock, now.lock, first=ours)
    always = frozenset().union(*(min((s for s in steps if n in s), key=len) for n in new))
    steps = [step - always for step in steps if step - always]

    def rerun(names: frozenset[str], wanted: frozenset[Failure]) -> frozenset[Failure] | None:
        blame.reruns += 1
        count = f"{len(names | always)} of {len(blame.changes)} changes"
        ready.progress.note(f"rerun {blame.reruns}: with {count}")
        try:
            return _failing(ready, good.lock.with_changes(now.lock, names | always), wanted)
        except WheelweldError as error:
            blame.doubts.append(f"rerun {blame.reruns} showed nothing: {error.cause}")
            return None

    steady = rerun(frozenset().union(*steps), failures)
    if steady is None:
        return
    blame.flaky = sorted(failures - steady)
    for names, broken in Bisection(steps, steady, rerun).culprits():
        if names:
            first = prerequisites(names, steps)
            changes = [change for change in blame.changes if change.name in names - first]
            needed = [change for change in blame.changes if change.name in first]
            blame.culprits.append(Culprit(changes, sorted(broken), needed))
        else:
            blame.unexplained = sorted(broken)


def _failing(ready: ReadyJob, lock: Lock, wanted: frozenset[Failure]) -> frozenset[Failure]:
    """Those of `wanted` that fail in this environment. Raises if something else does instead."""
    with ready.testbed() as empty:
        installed, evidence = ready.install_lock(empty, lock), Evidence()
        if WHOLE_JOB not in wanted:
            ready.rerun(installed, evidence, wanted)
        else:
            try:
                ready.test(installed, evidence)
            except WheelweldError:
                return wanted
    if evidence.failures and wanted.isdisjoint(evidence.failures):
        raise WheelweldError(f"{evidence.failures[0]} failed instead")
    return wanted.intersection(evidence.failures)
