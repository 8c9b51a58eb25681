"""The folder that is kept for one package, major and Python."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from wheelweld.building.host.request import HostRequest
from wheelweld.environments.cache import cache_folder


@dataclass(frozen=True)
class Slot:
    """All checkouts share it: staleness goes by content, and one path gives one set of bytes."""

    path: Path
    translations: Path  # Cython's, which the slots of all Pythons share

    @classmethod
    def of(cls, request: HostRequest) -> "Slot":
        def entry(*words: str) -> Path:
            return cache_folder("builds") / re.sub(r"\W+", "-", " ".join([request.label, *words]))

        return cls(entry(request.python.tag, *["dev"] * request.dev), entry("cython"))

    @property
    def own_folders(self) -> list[Path]:
        """Those that each full build fills anew."""
        return [self.source, self.scratch]

    @property
    def own_prefixes(self) -> tuple[str, ...]:
        return tuple(f"{folder}{os.sep}" for folder in self.own_folders)

    @property
    def environment(self) -> Path:
        return self.path / "env"

    @property
    def source(self) -> Path:
        return self.path / "source"

    @property
    def steps(self) -> Path:
        return self.path / "steps"

    @property
    def scratch(self) -> Path:
        """Emptied before each build."""
        return self.path / "scratch"

    @property
    def output(self) -> Path:
        return self.scratch / "output"

    @property
    def journal(self) -> Path:
        return self.scratch / "journal"

    @property
    def plan(self) -> Path:
        return self.scratch / "plan.json"

    @property
    def compiles(self) -> Path:
        """The recipe of each compiler call of the last full build."""
        return self.scratch / "compiles.json"

    @property
    def stray_rules(self) -> Path:
        """The headers of compiles that did not come through the shims."""
        return self.scratch / "stray.d"

    @property
    def build_folder(self) -> Path:
        return self.scratch / "build"

    @property
    def precompiled(self) -> Path:
        return self.scratch / "precompiled"

    @property
    def shims(self) -> Path:
        return self.scratch / "shims"

    @property
    def temporary(self) -> Path:
        return self.scratch / "tmp"

    @property
    def question(self) -> Path:
        return self.path / "question.json"

    @property
    def busy(self) -> Path:
        return self.path / "busy"

    @property
    def receipt(self) -> Path:
        return self.path / "record.json"

    @property
    def log(self) -> Path:
        return self.path / "build.log"
