"""What one build is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from wheelweld.building.compiler import Compiler
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.environments.pythons import Python
from wheelweld.sources.snapshot import Snapshot


@dataclass(frozen=True)
class Request:
    """A pure-Python package has neither `toolkit` nor `compiler`."""

    snapshot: Snapshot
    python: Python
    toolkit: Toolkit | None = None
    compiler: Compiler | None = None
    # Each other package of the project, with its wheel of this major if it was built before.
    siblings: Mapping[str, Path | None] = field(default_factory=dict)
    tokens: tuple[Path, ...] = ()  # one file for each job of the run's budget
    distribution: Literal["wheel", "sdist"] = "wheel"
    dev: bool = False
    debug_info: bool = False
    refresh: bool = False

    @property
    def label(self) -> str:
        major = f" cu{self.toolkit.major}" if self.toolkit else ""
        kind = "" if self.distribution == "wheel" else f" {self.distribution}"
        return f"{self.snapshot.package.name}{major}{kind}"
