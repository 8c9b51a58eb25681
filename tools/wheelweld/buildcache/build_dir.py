"""The build folder that the cache holds for one package, variant and Python."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from wheelweld.building.builder import BuildRequest
from wheelweld.building.builders.local.build_dir import BuildDir
from wheelweld.environments.cache import cache_folder, entry_name
from wheelweld.environments.pythons import Python


@dataclass(frozen=True)
class CachedBuildDir(BuildDir):
    """All checkouts share it: cache keys go by content, and one path gives one set of bytes."""

    shared: Path  # the steps that the builds for all Pythons share

    @classmethod
    def of(cls, request: BuildRequest, python: Python) -> "CachedBuildDir":
        def entry(suffix: str) -> Path:
            name = re.sub(r"\W+", "-", f"{request.label} {suffix}")
            return cache_folder("builds") / entry_name(name)

        return cls(entry(f"{python.tag} dev" if request.dev else python.tag), entry("shared"))

    @property
    def own_prefixes(self) -> tuple[str, ...]:
        """Of the folders that each run of the backend fills anew."""
        return f"{self.source}{os.sep}", f"{self.scratch}{os.sep}"

    @property
    def steps(self) -> Path:
        return self.path / "steps"

    @property
    def record(self) -> Path:
        return self.path / "build-record.json"

    @property
    def dynamic_requires(self) -> Path:
        return self.path / "dynamic-requires.json"

    @property
    def graph(self) -> Path:
        return self.scratch / "build-graph.json"

    @property
    def precompiled(self) -> Path:
        return self.scratch / "precompiled"
