"""What a finished build did and read, from the journal that its processes wrote."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld.building.steps import notes
from wheelweld.building.steps.dependencies import UNKNOWN, Dependencies, find, written_since
from wheelweld.building.steps.recipes import Recipe
from wheelweld.building.steps.store import Kept
from wheelweld.building.toolchain import Toolchain
from wheelweld.files import remove_tree

# Enough to go back and forth between a few branches.
_BUILDS_WORTH_OF_STEPS = 4


class NotedStep(NamedTuple):
    kind: str
    ran: bool  # False if it was replayed
    folder: str
    recipe: list[Any]
    kept: Kept

    @property
    def key(self) -> str:
        return os.path.dirname(self.folder)


@dataclass(frozen=True)
class Journal:
    store: Path
    lines: list[list[Any]] = field(default_factory=list)  # a step's also has what was kept of it

    @classmethod
    def read(cls, file: Path, store: Path) -> "Journal":
        lines = [*map(json.loads, file.read_bytes().splitlines() if file.exists() else ())]
        for line in lines:
            if line[0] == notes.STEP:
                line.append(Kept.read(str(store / line[3])))
        return cls(store, lines)

    @cached_property
    def entries(self) -> dict[str, list[Any]]:
        """The fields of each line, by its kind."""
        entries = defaultdict(list)
        for kind, *fields in self.lines:
            entries[kind].append(tuple(fields))
        return entries

    @property
    def steps(self) -> list[NotedStep]:
        return [NotedStep(*fields) for fields in self.entries[notes.STEP]]

    @property
    def unseen(self) -> list[str]:
        return list(dict.fromkeys(reason for (reason,) in self.entries[notes.UNSEEN]))

    @property
    def touched(self) -> list[str]:
        return sorted({path for (path,) in self.entries[notes.TOUCHED]})

    @property
    def failed(self) -> list[Recipe]:
        return [Recipe(*fields) for (fields,) in self.entries[notes.FAILED]]

    def last_copy(self) -> "Journal":
        """What happened to the copy of the source that the wheel was built from."""
        marks = (place for place, line in enumerate(self.lines) if line[0] == notes.NEW_COPY)
        return Journal(self.store, self.lines[max(marks, default=0) :])

    def really_run(self) -> Counter[str]:
        """How many steps of each kind were not replayed."""
        return Counter(step.kind for step in self.steps if step.ran)

    def toolchain(self) -> Toolchain:
        compilers = {step.kept.result.get("compiler", "") for step in self.steps} - {""}
        releases = {k: v for step in self.steps for k, v in step.kept.releases.items()}
        return Toolchain(sorted(compilers), releases)

    def traced(self) -> Dependencies:
        """What the back end's own code read."""
        files, facts = self.entries[notes.FILE], self.entries[notes.FACT]
        return Dependencies(_agreed(files), [], [], [], _agreed(facts))

    def outside(self, ours: Iterable[Path], earlier: Dependencies, started_ns: int) -> Dependencies:
        """All that was read outside the folders `ours`, here or `earlier` in the same build."""
        inside = tuple(f"{folder}{os.sep}" for folder in ours)
        known = {*earlier.files, *earlier.folders, *(q.partition(" ")[2] for q in earlier.facts)}

        def is_outside(path: str) -> bool:
            return path in known or not (os.path.realpath(path) + os.sep).startswith(inside)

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


def mark_new_copy(file: Path) -> None:
    with file.open("a", encoding="utf-8") as journal:
        print(json.dumps([notes.NEW_COPY]), file=journal)


def _agreed(observations: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A file that was seen in two states was saved during the build."""
    states: dict[str, str] = {}
    for subject, state in observations:
        states[subject] = state if states.get(subject, state) == state else UNKNOWN
    return states
