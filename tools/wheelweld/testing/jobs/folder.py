"""A job's folder in test-results/, and what it takes over from an earlier run's."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wheelweld.errors import UsageError, WheelweldError
from wheelweld.files import remove_tree, write_text
from wheelweld.testing.jobs.lock import LOCK_FILE

RESULTS_FOLDER = "test-results"
_RESULT_FILE = "result.json"
_FORMAT = 1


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
        write_text(self.path / _RESULT_FILE, json.dumps({"format": _FORMAT, **result}, indent=2))

    def start_afresh(self, replayed: "JobFolder | None", good: "JobFolder | None") -> None:
        """Empty the folder of all but copies of these two, which may lie in it."""
        draft = JobFolder(self.path.with_name(f".{self.path.name}.part"))
        remove_tree(draft.path)
        draft.path.mkdir(parents=True)
        if replayed:
            replayed._copy(draft, LOCK_FILE)
        if good:
            good._copy(draft.carried, LOCK_FILE, _RESULT_FILE)
        remove_tree(self.path)
        draft.path.rename(self.path)

    def _copy(self, target: "JobFolder", *files: str) -> None:
        target.path.mkdir(exist_ok=True)
        for name in files:
            shutil.copyfile(self.path / name, target.path / name)
        if self.wheels.is_dir():
            shutil.copytree(self.wheels, target.wheels)
