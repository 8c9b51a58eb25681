"""What a finished build did and read, from the journal that its processes wrote."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld.building.steps import notes
from wheelweld.building.steps.dependencies import UNKNOWN, Dependencies, find, written_since
from wheelweld.building.steps.store import Kept
from wheelweld.building.toolchain import Toolchain
from wheelweld.files import remove_tree

# Enough to go back and forth between a few branches.
_BUILDS_WORTH_OF_STEPS = 4


class _Step(NamedTuple):
    kind: str
    ran: bool  # False if it was replayed
    kept: Kept


@dataclass(frozen=True)
class Journal:
    store: Path
    steps: list[_Step]
    files: list[tuple[str, str]]  # what was read outside any step, with its digest
    facts: list[tuple[str, str]]
    unseen: list[str]

    @classmethod
    def read(cls, file: Path, store: Path) -> "Journal":
        entries: dict[str, list[Any]] = defaultdict(list)
        for line in file.read_bytes().splitlines() if file.exists() else ():
            kind, *fields = json.loads(line)
            entries[kind].append(tuple(fields))
        steps = [
            _Step(kind, ran, Kept.read(str(store / folder)))
            for kind, ran, folder in entries[notes.STEP]
        ]
        unseen = list(dict.fromkeys(reason for (reason,) in entries[notes.UNSEEN]))
        return cls(store, steps, entries[notes.FILE], entries[notes.FACT], unseen)

    def really_run(self) -> Counter[str]:
        """How many steps of each kind were not replayed."""
        return Counter(step.kind for step in self.steps if step.ran)

    def toolchain(self) -> Toolchain:
        compilers = {step.kept.result.get("compiler", "") for step in self.steps} - {""}
        releases = {k: v for step in self.steps for k, v in step.kept.releases.items()}
        return Toolchain(sorted(compilers), releases)

    def traced(self) -> Dependencies:
        """What the back end's own code read."""
        return Dependencies(_agreed(self.files), [], [], [], _agreed(self.facts))

    def outside(self, ours: Iterable[Path], earlier: Dependencies, started_ns: int) -> Dependencies:
        """All that was read outside the folders `ours`, here or `earlier` in the same build."""
        inside = tuple(f"{folder}{os.sep}" for folder in ours)

        def is_outside(path: str) -> bool:
            return not (os.path.realpath(path) + os.sep).startswith(inside)

        parts = [earlier, self.traced(), *(step.kept.dependencies for step in self.steps)]
        files = _agreed(item for part in parts for item in part.files.items())
        facts = _agreed(item for part in parts for item in part.facts.items())
        folders = sorted(filter(is_outside, {f for part in parts for f in part.folders}))
        names = sorted({name for part in parts for name in part.names})
        candidates = find(folders, names)
        # One that turned up half-way was not there for the first steps.
        files |= dict.fromkeys(written_since(candidates, started_ns), UNKNOWN)
        return Dependencies(
            {path: digest for path, digest in files.items() if is_outside(path)},
            folders,
            names,
            candidates,
            {asked: said for asked, said in facts.items() if is_outside(asked.partition(" ")[2])},
        )

    def prune(self) -> None:
        """Drop the steps that have gone unused the longest."""
        kept = sorted(self.store.glob("*/*"), key=lambda path: -path.stat().st_mtime_ns)
        for folder in kept[_BUILDS_WORTH_OF_STEPS * len(self.steps) :]:
            remove_tree(folder)
            if not any(folder.parent.iterdir()):
                folder.parent.rmdir()


def _agreed(observations: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A file that was seen in two states was saved during the build."""
    states: dict[str, str] = {}
    for subject, state in observations:
        states[subject] = state if states.get(subject, state) == state else UNKNOWN
    return states
