"""What is to be built, and how."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from wheelweld.config.major_settings import MajorSettings
from wheelweld.config.platforms import Platform
from wheelweld.config.project import Package
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda
from wheelweld.environments.pythons import Python, find_python


@dataclass(frozen=True)
class BuildSpec:
    """One run of a package's back end."""

    package: Package
    cuda: Cuda | None  # None for a build that gets no toolkit
    python: str  # 3.13 or 3.14t
    platform: Platform | None = None  # None for this machine's own
    kind: Literal["wheel", "sdist"] = "wheel"

    @property
    def target(self) -> Target | None:
        return Target(self.platform, self.python) if self.platform else None

    @property
    def settings(self) -> MajorSettings:
        """What the package gives this major alone."""
        of_major = self.package.settings.of_major
        return of_major.get(self.cuda.major if self.cuda else 0, MajorSettings())

    @property
    def label(self) -> str:
        words = [self.package.name]
        words += [f"cu{self.cuda.major}"] if self.cuda else []
        words += [self.target.identifier] if self.target else []
        words += ["sdist"] if self.kind == "sdist" else []
        return " ".join(words)


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@dataclass(frozen=True)
class Options:
    """What holds for every build of one command."""

    cuda: Sequence[str] = ()  # as `--cuda` gives them
    pythons: Sequence[Python] = field(default_factory=lambda: [find_python()])  # oldest first
    cores: int = field(default_factory=usable_cores)
    repair: bool = False
    dev: bool = False
    debug_info: bool = False
    refresh: bool = False
    # A release takes nothing from CUDA_PATH, and resolves its build requirements anew.
    for_release: bool = False
    commit: str | None = None  # for the stamps of a release
