"""What comparing a job with its last good run has found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from wheelweld.testing.blame.changes import Change
from wheelweld.testing.suites import Failure


@dataclass(frozen=True)
class Culprit:
    changes: Sequence[Change]
    failures: Sequence[Failure]
    prerequisites: Sequence[Change] = ()
    """Requirements allow `changes` only after these, which break nothing on their own."""

    def __str__(self) -> str:
        verb = "breaks" if len(self.changes) == 1 else "together break"
        needs = f" (it needs {_all(self.prerequisites)}, harmless alone)"
        sentence = f"{_all(self.changes)} {verb} {_these(self.failures)}"
        return sentence + (needs if self.prerequisites else "")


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
