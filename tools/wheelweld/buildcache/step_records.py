"""What a cached build read: the inputs of its steps, and what its Python code opened."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from wheelweld.buildhooks.journal import FACT, FILE, Invocation
from wheelweld.buildhooks.store.dependencies import UNKNOWN, Dependencies, find, written_since
from wheelweld.buildhooks.store.steps import Manifest
from wheelweld.building.journal import Journal
from wheelweld.errors import WheelweldError
from wheelweld.files import remove_tree

# Enough to go back and forth between a few branches.
_BUILDS_WORTH_OF_STEPS = 4


class StoredStep(NamedTuple):
    kind: str
    key: str
    invocation: Invocation
    manifest: Manifest


def stored_steps(journal: Journal, store: Path) -> list[StoredStep]:
    steps = []
    for step in journal.steps:
        assert step.entry
        if not (manifest := Manifest.load(str(store / step.entry))):
            raise WheelweldError("it was changed during the build", file=store, fix="build again")
        steps.append(StoredStep(step.kind, os.path.dirname(step.entry), step.invocation, manifest))
    return steps


def traced(journal: Journal) -> Dependencies:
    """What the backend's own code read."""
    return Dependencies(_agreed(journal.entries[FILE]), [], [], [], _agreed(journal.entries[FACT]))


def outside_inputs(
    journal: Journal, store: Path, ours: Iterable[Path], earlier: Dependencies, started_ns: int
) -> Dependencies:
    """All that was read outside the folders `ours`, here or `earlier` in the same build."""
    inside = tuple(f"{folder}{os.sep}" for folder in ours)
    known = {*earlier.files, *earlier.folders, *(q.partition(" ")[2] for q in earlier.facts)}

    def is_outside(path: str) -> bool:
        return path in known or not (os.path.realpath(path) + os.sep).startswith(inside)

    of_steps = (step.manifest.dependencies for step in stored_steps(journal, store))
    parts = [earlier, traced(journal), *of_steps]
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
        {query: said for query, said in facts.items() if is_outside(query.partition(" ")[2])},
    )


def prune(store: Path, journal: Journal) -> None:
    """Drop the steps that have gone unused the longest."""
    entries = sorted(store.glob("*/*"), key=lambda path: -path.stat().st_mtime_ns)
    for folder in entries[_BUILDS_WORTH_OF_STEPS * len(journal.steps) :]:
        remove_tree(folder)
        if not any(folder.parent.iterdir()):
            folder.parent.rmdir()


def _agreed(observations: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A file that was seen in two states was saved during the build."""
    states: dict[str, str] = {}
    for subject, state in observations:
        states[subject] = state if states.get(subject, state) == state else UNKNOWN
    return states
