"""Comparing a job with its last good run, and rerunning what failed in mixtures of the two."""

from collections.abc import Mapping
from dataclasses import dataclass

from wheelweld.errors import WheelweldError
from wheelweld.testing.blame.bisection import Bisection
from wheelweld.testing.blame.changes import (
    differences,
    package_changes,
    prerequisites,
    steps_between,
)
from wheelweld.testing.blame.findings import Blame, Culprit
from wheelweld.testing.jobs.lock import Lock
from wheelweld.testing.jobs.ready import Evidence, ReadyJob
from wheelweld.testing.suites import WHOLE_JOB, Failure

_MACHINE_FACTS = ("python", "gpu", "driver", "driver-mode")


@dataclass(frozen=True)
class Run:
    lock: Lock
    loaded: Mapping[str, str]

    @property
    def surroundings(self) -> dict[str, str]:
        """Without the paths in brackets, which differ from one runner to the next."""
        local_toolkit = [] if "(wheels" in self.loaded.get("toolkit", "") else ["toolkit"]
        names = (name for name in (*_MACHINE_FACTS, *local_toolkit) if name in self.loaded)
        facts = {name: self.loaded[name].partition(" (")[0] for name in names}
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
