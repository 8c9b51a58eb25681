"""What a command's builds came to: each variant's wheel, and the one that they were merged into."""

from dataclasses import dataclass
from pathlib import Path

from merge_wheels import Stamp, Variant
from wheelweld.building.builder import Artifact
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package
from wheelweld.config.targets import Target
from wheelweld.environments.pythons import Python


@dataclass(frozen=True)
class Build:
    """What came of one spec."""

    artifact: Artifact
    stamp: Stamp | None
    path: Path  # repaired and stamped, as it goes into the merge
    started: float
    finished: float
    notes: tuple[str, ...] = ()

    @property
    def torch(self) -> str | None:
        return self.artifact.built_with.get("torch")


@dataclass(frozen=True)
class BuiltWheel:
    """The builds of one package, Python and platform, as one file."""

    package: Package
    path: Path
    builds: tuple[Build, ...]
    notes: tuple[str, ...] = ()
    parts: tuple[Path, ...] = ()  # the other wheels of a split set, which lie beside it

    @property
    def files(self) -> list[Path]:
        return [self.path, *self.parts]

    @property
    def majors(self) -> list[int]:
        return sorted({variant.major for variant in self.variants})

    @property
    def variants(self) -> list[Variant]:
        return [build.stamp.variant for build in self.builds if build.stamp]

    @property
    def was_built(self) -> bool:
        """False if every build was up to date."""
        return any(build.artifact.reason for build in self.builds)

    @property
    def discovered(self) -> list[Path]:
        return [file for build in self.builds for file in build.artifact.discovered]

    @property
    def seconds(self) -> float:
        """The time of its builds, without fetching toolkits and merging."""
        return max(b.finished for b in self.builds) - min(b.started for b in self.builds)

    def serves(self, python: Python) -> bool:
        """A pure or abi3 wheel serves more than the one that built it."""
        from packaging.utils import parse_wheel_filename

        tags = parse_wheel_filename(self.path.name)[3]
        return Target(host_platform(), python.version).takes_python_of(tags)
