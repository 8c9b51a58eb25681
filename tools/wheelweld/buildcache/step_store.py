"""The step store, as wheelweld sees it after a build."""

import os
from pathlib import Path
from typing import NamedTuple

from wheelweld.buildhooks.journal import Invocation
from wheelweld.buildhooks.store.steps import Manifest
from wheelweld.building.journal import Journal
from wheelweld.errors import WheelweldError
from wheelweld.files import remove_tree
from wheelweld.secrets import holds_secret

# Enough to go back and forth between a few branches.
_BUILDS_WORTH_OF_STEPS = 4


class StoredStep(NamedTuple):
    kind: str
    key: str
    invocation: Invocation
    manifest: Manifest


def stored_steps(journal: Journal, store: Path, *, skip: int = 0) -> list[StoredStep]:
    """Less the first `skip`. What the other steps used is in the journal."""
    steps = []
    for step, entry in [(step, step.entry) for step in journal.steps if step.entry][skip:]:
        if not (manifest := Manifest.load(str(store / entry))):
            raise WheelweldError("it changed during the build", file=store, fix="build again")
        steps.append(StoredStep(step.kind, os.path.dirname(entry), step.invocation, manifest))
    return steps


def prune(store: Path, journal: Journal) -> None:
    """Drop the steps that have gone unused the longest, and those that were given a secret."""
    for step in journal.steps:
        if step.entry and holds_secret(" ".join(step.invocation.argv)):
            remove_tree(store / step.entry)
    entries = sorted(store.glob("*/*"), key=lambda path: -path.stat().st_mtime_ns)
    for folder in entries[_BUILDS_WORTH_OF_STEPS * len(journal.steps) :]:
        remove_tree(folder)
        if not any(folder.parent.iterdir()):
            folder.parent.rmdir()
