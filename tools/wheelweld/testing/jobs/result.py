"""What came of a job, and its keys in `run --json` and in result.json."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wheelweld.matrix.jobs import Job
from wheelweld.testing.blame.changes import Change
from wheelweld.testing.blame.findings import Blame, Culprit
from wheelweld.testing.jobs.foreign import KnownFailures
from wheelweld.testing.jobs.held_back import HeldBack
from wheelweld.testing.jobs.lock import Lock
from wheelweld.testing.jobs.ready import Evidence
from wheelweld.testing.suites import Failure, SuiteRun

COUNTS = ("passed", "failed", "skipped")


@dataclass
class Result:
    job: Job
    folder: Path
    cpu_part_only: bool
    evidence: Evidence = field(default_factory=Evidence)
    lock: Lock | None = None
    held_back: Sequence[HeldBack] = ()
    blame: Blame = field(default_factory=Blame)
    entrance: Path | None = None
    """The script that enters the environment, if that was kept."""
    error: str = ""

    @property
    def counts(self) -> Counter[str]:
        return sum((run.counts for run in self.evidence.runs), Counter())

    def as_json(self) -> dict[str, object]:
        packages, blame = self.lock.packages if self.lock else {}, self.blame
        return {
            "id": self.job.id,
            "ok": not self.error,
            "error": self.error or None,
            "cpu_part_only": self.cpu_part_only,
            "loaded": self.evidence.loaded,
            "installed": {name: locked.version for name, locked in packages.items()},
            "held_back": [
                {"package": h.package, "version": h.version, "latest": h.latest, "cause": h.cause}
                for h in self.held_back
            ],
            "tests": {name: self.counts[name] for name in COUNTS},
            "suites": {
                run.name: _suite(run, self.evidence.known.get(run.name))
                for run in self.evidence.runs
            },
            "failed_tests": _tests(self.evidence.failures),
            "enter": self.entrance and str(self.entrance),
            "earlier": blame.earlier,
            "changes": _changes(blame.changes),
            "other_changes": _changes(blame.other_changes),
            "culprits": [culprit_as_json(culprit) for culprit in blame.culprits],
            "flaky": _tests(blame.flaky),
            "unexplained": _tests(blame.unexplained),
            "reruns": blame.reruns,
            "doubts": blame.doubts,
        }


def culprit_as_json(culprit: Culprit) -> dict[str, object]:
    return {
        "summary": str(culprit),
        "changes": _changes(culprit.changes),
        "prerequisites": _changes(culprit.prerequisites),
        "tests": _tests(culprit.failures),
    }


def _suite(run: SuiteRun, known: KnownFailures | None) -> dict[str, object]:
    return {
        **{name: run.counts[name] for name in COUNTS},
        "known_failures": known.excused if known else {},
        "now_passing": known.now_passing if known else [],
    }


def _tests(failures: Iterable[Failure]) -> list[dict[str, str]]:
    return [{"suite": failure.suite, "test": failure.test} for failure in failures]


def _changes(changes: Iterable[Change]) -> list[dict[str, str | None]]:
    return [{"package": change.name, "old": change.old, "new": change.new} for change in changes]
