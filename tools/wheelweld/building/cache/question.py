"""When a back end must be asked again for its dynamic requirements."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from wheelweld.building.cache.journal import Journal
from wheelweld.building.cache.receipt import Inputs, digest_of
from wheelweld.building.steps.dependencies import Dependencies
from wheelweld.files import write_text
from wheelweld.sources.listing import SOURCE_SUFFIXES


@dataclass
class Question:
    """The kept answer holds while all that the back end read for it is known and unchanged."""

    file: Path
    read: Dependencies
    touched: list[str]  # of the package's own files
    _round: str

    @classmethod
    def kept_in(cls, file: Path) -> "Question":
        try:
            read, touched, seen_in_full, round_ = json.loads(file.read_bytes())
            if seen_in_full and not (kept := Dependencies(*read)).first_change():
                return cls(file, kept, touched, round_)
        except (OSError, ValueError, TypeError):
            pass
        return cls(file, Dependencies({}, [], [], [], {}), [], os.urandom(8).hex())

    def digest(self, inputs: Inputs) -> str:
        """Of all that the answer can follow from, which the text of compiled code is not."""
        files = {
            name: Path(name).suffix in SOURCE_SUFFIXES or digest
            for name, digest in inputs["files"].items()
        }
        return digest_of(self._round, inputs | {"files": files})

    def was_asked(self, journal: Journal) -> None:
        self.read, self.touched = journal.traced(), journal.touched
        kept = [self.read, self.touched, not journal.unseen, self._round]
        write_text(self.file, json.dumps(kept))
