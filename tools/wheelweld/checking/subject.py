"""What every rule is handed: the wheel, what is expected of it, and the wheels beside it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from packaging.requirements import Requirement

from merge_wheels import Variant
from wheelweld.checking.archive import Archive
from wheelweld.checking.binaries import Binary
from wheelweld.checking.gpu_targets import GpuTargets
from wheelweld.checking.loader import Load, loads_of
from wheelweld.checking.requirements import requirements_beyond
from wheelweld.checking.views import View, Wheel


@dataclass(frozen=True)
class Expectations:
    """What a package declares about its wheels. `waivers` maps a code to the reason."""

    variants: tuple[Variant, ...] = ()
    static_cudart: bool = False
    waivers: Mapping[str, str] = field(default_factory=dict)
    kernels: bool = False
    gpus: GpuTargets = field(default_factory=GpuTargets)


@dataclass(frozen=True)
class Subject:
    wheel: Wheel
    expected: Expectations
    providers: Sequence[Wheel]
    older: Sequence[Wheel] = ()  # earlier releases of the same project
    # The requirements of this version's wheels for other platforms or Pythons, by file name.
    same_version: Mapping[str, set[Requirement]] = field(default_factory=dict)

    @property
    def archive(self) -> Archive:
        return self.wheel.archive

    def binaries(self) -> Iterator[tuple[str, Binary]]:
        for member in self.archive.members:
            if binary := self.archive.binary(member):
                yield member, binary

    @cached_property
    def unread_requirements(self) -> set[str]:
        """The projects that are installed with the wheel, and whose contents are unknown here."""
        return requirements_beyond(self.archive, (wheel.archive for wheel in self.providers))

    @cached_property
    def loads(self) -> list[tuple[View, Load]]:
        """Everything that can be loaded, as each variant would load it."""
        return [(view, load) for view in self.wheel.views for load in loads_of(self.archive, view)]
