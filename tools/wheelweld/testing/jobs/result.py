"""What came of a job, as `run --json` gives it and as its folder in test-results/ holds it."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wheelweld.errors import UsageError, WheelweldError
from wheelweld.files import remove_tree, write_text
from wheelweld.matrix.jobs import Job
from wheelweld.secrets import mask_values
from wheelweld.testing.jobs.blame import Blame, Change, Culprit
from wheelweld.testing.jobs.installing import HeldBack
from wheelweld.testing.jobs.lock import LOCK_FILE, Lock, read_lock, write_lock
from wheelweld.testing.jobs.ready import Evidence
from wheelweld.testing.jobs.verdict import KnownFailures
from wheelweld.testing.suites import Failure, SuiteRun

COUNTS = ("passed", "failed", "skipped")
RESULTS_FOLDER = "test-results"
_RESULT_FILE = "result.json"
_FORMAT = 1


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
    """The script that enters the environment, with `--keep`."""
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


@dataclass(frozen=True)
class JobFolder:
    path: Path

    @classmethod
    def find(cls, results: Path, job_id: str) -> "JobFolder":
        """`results` is a run's test-results/, or this job's folder in it."""
        if not results.is_dir():
            raise UsageError("there is no such folder of results", file=results)
        results = results.resolve()
        is_the_jobs = results.name == job_id or (cls(results).result() or {}).get("id") == job_id
        return cls(results if is_the_jobs else results / job_id)

    @property
    def wheels(self) -> Path:
        return self.path / "wheels"

    @property
    def environment(self) -> Path:
        return self.path / "environment"

    @property
    def carried(self) -> "JobFolder":
        """A failed run carries its last good one, so that the newest results are always enough."""
        return JobFolder(self.path / "last-good")

    @property
    def has_lock(self) -> bool:
        return (self.path / LOCK_FILE).is_file()

    @property
    def verdict(self) -> str | None:
        """None if there was no run. One that was killed has failed."""
        if result := self.result():
            return "passed" if result["ok"] else "failed"
        return "failed" if self.has_lock or self.carried.has_lock else None

    def last_good(self) -> "JobFolder | None":
        return next((f for f in (self, self.carried) if f.has_lock and f.verdict == "passed"), None)

    def result(self) -> Mapping[str, Any] | None:
        if not (file := self.path / _RESULT_FILE).is_file():
            return None
        try:
            document = json.loads(file.read_bytes())
            if document["format"] != _FORMAT:
                cause = f"this wheelweld reads format {_FORMAT}, not {document['format']}"
                raise WheelweldError(cause, fix="upgrade wheelweld", file=file)
            return {key: document[key] for key in ("id", "ok", "loaded", *document)}
        except (ValueError, KeyError, TypeError) as error:
            raise WheelweldError(f"is no result of `wheelweld run`: {error}", file=file) from error

    def write_result(self, result: Mapping[str, object]) -> None:
        document = mask_values({"format": _FORMAT, **result})
        write_text(self.path / _RESULT_FILE, json.dumps(document, indent=2))

    def start_afresh(self, replayed: "JobFolder | None", good: "JobFolder | None") -> None:
        """Empty the folder of all but copies of these two, which may lie in it."""
        draft = JobFolder(self.path.with_name(f".{self.path.name}.part"))
        remove_tree(draft.path)
        draft.path.mkdir(parents=True)
        if replayed:
            replayed._copy_lock(draft)
        if good:
            good._copy_lock(draft.carried)
            draft.carried.write_result(good.result() or {})
        remove_tree(self.path)
        draft.path.rename(self.path)

    def _copy_lock(self, target: "JobFolder") -> None:
        """In today's format, since the URLs of the first may hold a token."""
        write_lock(read_lock(self.path), target.path, base=self.path.resolve())
        if self.wheels.is_dir():
            shutil.copytree(self.wheels, target.wheels)
