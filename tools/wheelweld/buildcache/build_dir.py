"""The build folder that the cache holds for one package, variant and Python."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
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
        def entry(name: str) -> Path:
            return cache_folder("builds") / entry_name(re.sub(r"\W+", "-", name))

        own = f"{request.label} {python.tag}" + (" dev" if request.dev else "")
        return cls(entry(own), entry(f"{request.spec.label_for_all_pythons} shared"))

    @cached_property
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
