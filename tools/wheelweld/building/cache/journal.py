"""What the steps of a finished build did and read."""

import json
import os
from collections import Counter
from dataclasses import dataclass

from wheelweld.building.cache.slot import Slot
from wheelweld.building.steps.dependencies import Dependencies
from wheelweld.building.steps.store import Kept
from wheelweld.files import remove_tree

# Enough to go back and forth between a few branches.
_BUILDS_WORTH_OF_STEPS = 4


@dataclass(frozen=True)
class Journal:
    slot: Slot
    entries: list[tuple[str, bool, str]]  # the kind of step, whether it really ran, its folder
    dependencies: list[Dependencies]

    @classmethod
    def read(cls, slot: Slot) -> "Journal":
        lines = slot.journal.read_bytes().splitlines() if slot.journal.exists() else []
        entries = [tuple(json.loads(line)) for line in lines]
        return cls(slot, entries, [Kept.read(folder).dependencies for _, _, folder in entries])

    def really_run(self) -> Counter[str]:
        """How many steps of each kind were not replayed."""
        return Counter(kind for kind, ran, _ in self.entries if ran)

    def outside_dependencies(self) -> Dependencies:
        """All that the steps read which is not in the copy of the source."""
        ours = (f"{self.slot.source}{os.sep}", f"{self.slot.scratch}{os.sep}")
        files = {k: v for dependencies in self.dependencies for k, v in dependencies.files.items()}
        folders = {folder for dependencies in self.dependencies for folder in dependencies.folders}
        return Dependencies.gather(
            {k: v for k, v in files.items() if not os.path.normpath(k).startswith(ours)},
            (folder for folder in folders if not f"{folder}{os.sep}".startswith(ours)),
            {name for dependencies in self.dependencies for name in dependencies.names},
        )

    def files_read(self) -> set[str]:
        return {path for dependencies in self.dependencies for path in dependencies.files}

    def prune(self) -> None:
        """Drop the steps that have gone unused the longest."""
        kept = sorted(self.slot.steps.glob("*/*"), key=lambda path: -path.stat().st_mtime_ns)
        for folder in kept[_BUILDS_WORTH_OF_STEPS * len(self.entries) :]:
            remove_tree(folder)
            if not any(folder.parent.iterdir()):
                folder.parent.rmdir()
