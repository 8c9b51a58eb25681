"""What the flow asks of a builder, which is the part that knows where the build backend runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from wheelweld.buildhooks.cuda_releases import BINDINGS
from wheelweld.building.spec import BuildSpec
from wheelweld.config.versions import Cuda
from wheelweld.cuda.kernels import Kernels
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.environments.project_resolver import ProjectResolver
from wheelweld.environments.pythons import Python
from wheelweld.errors import WheelweldError
from wheelweld.sources.snapshot import Snapshot


@dataclass(frozen=True)
class BuildRequest:
    """A spec, with all that it is built from."""

    spec: BuildSpec
    snapshot: Snapshot
    cuda: Cuda | None  # what the versions file says of its major
    toolkit: Toolkit | None
    components: frozenset[str]  # those that the toolkit was asked for
    kernels: Kernels | None  # None for a package that runs no nvcc
    # Each name of the project's other packages, with its unmerged wheel if that is needed.
    siblings: Mapping[str, Path | None]
    job_slots: tuple[Path, ...]  # a file to lock for each job that may run, in all builds together
    dev: bool
    debug_info: bool
    committed_only: bool  # whether it must do without the files that git does not track
    output_dir: Path  # where the command delivers its wheels, which is no input
    forced_version: str | None  # the other variants', if this one's first build had another
    own_jobs: int = 1  # its share of the job slots, where builds cannot lock the same files
    # The name of each sibling's unmerged wheel, where that is not the sibling's own.
    built_names: Mapping[str, str] = field(default_factory=dict)
    resolver: ProjectResolver = field(default_factory=ProjectResolver)

    @property
    def label(self) -> str:
        return self.spec.label

    @property
    def hidden(self) -> list[str]:
        """The paths of the checkout that are wheelweld's own output."""
        folder = self.output_dir
        if self.spec.package.path.is_relative_to(folder):
            return [str(wheel) for wheel in folder.glob("*.whl")]
        return [str(folder)]

    @property
    def sibling_wheels(self) -> list[Path]:
        return [wheel for wheel in self.siblings.values() if wheel]


class ToolsUsed(NamedTuple):
    """What a build was seen to compile with."""

    compilers: list[str]  # as each names itself; none, if no compile was seen
    releases: dict[str, str]  # of each CUDA header, runtime and cuda-bindings that was read
    ran_compiler: bool = False  # whoever called it
    looked_for: Sequence[str] = ()  # nvcc anywhere, and what a toolkit might have held
    unmarked_native: Sequence[str] = ()  # the compilers whose -march=native shows in no binary
    # The shared libraries of its add-ons: installed path -> the requirement that brings it.
    add_on_libraries: Mapping[str, str] = {}
    # The file names of the shared libraries that get installed with the wheel, in other wheels.
    required_libraries: Sequence[str] = ()
    of_this_machine: Sequence[str] = ()  # the compilers and inputs that `confined_to` forbids
    given_native: Sequence[str] = ()  # the builder's own settings that have -march=native

    @property
    def bindings(self) -> str | None:
        """The release of cuda-bindings whose .pxd files were read."""
        found = (release for path, release in self.releases.items() if path.endswith(BINDINGS))
        return next(found, None)


@dataclass(frozen=True)
class Artifact:
    """The wheel or sdist that a build backend made."""

    path: Path
    built_with: Mapping[str, str]  # the version of each build requirement and tool
    tools_used: ToolsUsed
    reason: str | None  # why it was built; None if it was up to date
    steps_run: Counter[str] = field(default_factory=Counter)  # by kind: cython, compile, link
    compile_commands: Path | None = None  # the compile_commands.json that lists its compiles
    discovered: Sequence[Path] = ()  # the files of the checkout that it read, beyond the snapshot
    importer: Python | None = None  # the one to import it in, where the builder has its own


class PureWheelError(WheelweldError):
    """The package has nothing compiled in it, and so needs no builder for a platform."""


class NativeCodeError(WheelweldError):
    """A binary says that it needs more than the oldest processors of its platform have."""


class Builder(Protocol):
    def build(self, request: BuildRequest, output_dir: Path) -> Artifact:
        """Put the wheel or sdist into `output_dir`."""

    def repair(self, request: BuildRequest, built: Artifact, output_dir: Path) -> Path:
        """The built file as it is to be shipped."""
