"""What is to be built, and how."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from merge_wheels import Variant
from wheelweld.config.platforms import Platform
from wheelweld.config.project import Package
from wheelweld.config.settings import VariantSettings
from wheelweld.config.targets import Target
from wheelweld.environments.pythons import Python, find_python


@dataclass(frozen=True)
class BuildSpec:
    """One run of a package's build backend."""

    package: Package
    variant: Variant | None  # None for a build that gets no toolkit
    python: str  # 3.13 or 3.14t
    platform: Platform | None = None  # None for this machine's own
    kind: Literal["wheel", "sdist"] = "wheel"
    is_cross: bool = False  # whether a compiler that runs on this machine builds for `platform`
    # What it gets beside the build requirements that it declares, such as its variant's torch.
    more_requires: tuple[str, ...] = field(default=(), compare=False)

    @property
    def target(self) -> Target | None:
        return Target(self.platform, self.python) if self.platform else None

    @property
    def settings(self) -> VariantSettings:
        return self.package.settings.for_variant(self.variant) | VariantSettings(self.more_requires)

    @property
    def label(self) -> str:
        parts = [self.package.name]
        if self.variant:
            parts.append(self.variant.label)
        if self.target:
            parts.append(self.target.identifier)
        if self.kind == "sdist":
            parts.append("sdist")
        return " ".join(parts)

    @property
    def label_for_all_pythons(self) -> str:
        label = replace(self, platform=None).label
        return f"{label} {self.platform.name}" if self.platform else label


@dataclass(frozen=True)
class CachePolicy:
    """What a command may take from the cache. Downloads are always taken from there."""

    results: bool = True  # wheels, resolved environments and the trials of floors
    steps: bool = True  # the outputs of Cython, compilers and linkers
    enabled: bool = True  # without it nothing is stored either


NO_CACHE = CachePolicy(results=False, steps=False, enabled=False)
REFRESH = CachePolicy(results=False, steps=False)


@dataclass(frozen=True)
class Options:
    """What holds for every build of one command. A builder gets its share in a `BuildRequest`."""

    cuda: Sequence[str] = ()  # as `--cuda` gives them
    pythons: Sequence[Python] = field(default_factory=lambda: [find_python()])  # oldest first
    jobs: int | None = None  # by default, as many as the cores and the free memory allow
    toolchain: str | None = None  # as `--toolchain` gives it
    repair: bool = False
    dev: bool = False
    debug_info: bool = False
    cache: CachePolicy = field(default_factory=CachePolicy)
    use_own_toolkit: bool = True  # the one at CUDA_PATH or CUDACXX, in place of a fetched one
    committed_only: bool = False  # no stray file of the checkout gets into a build
    follow_uv_project: bool = True  # its sources, indexes and lock, which its users do not have
    commit: str | None = None  # for the stamps

    @property
    def is_for_other_machines(self) -> bool:
        """True for a release, and for wheels that are repaired."""
        return self.repair or self.committed_only
