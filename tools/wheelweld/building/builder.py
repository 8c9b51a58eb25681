"""What the flow asks of a builder, which is the part that knows where the build backend runs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from wheelweld.buildhooks.cuda_releases import BINDINGS
from wheelweld.building.spec import BuildSpec
from wheelweld.config.versions import Cuda
from wheelweld.cuda.kernels import Kernels
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.sources.snapshot import Snapshot


@dataclass(frozen=True)
class BuildRequest:
    """A spec, with all that it is built from."""

    spec: BuildSpec
    snapshot: Snapshot
    cuda: Cuda | None  # what the versions file says of its major
    toolkit: Toolkit | None
    kernels: Kernels | None  # None for a package that runs no nvcc
    # Each other package of the project, with its unmerged wheel if this one needs it.
    siblings: Mapping[str, Path | None]
    job_slots: tuple[Path, ...]  # a file to lock for each job that may run, in all builds together
    dev: bool
    debug_info: bool
    version: str | None  # that of the other variants, if this one's first build had another

    @property
    def label(self) -> str:
        return self.spec.label

    @property
    def sibling_wheels(self) -> list[Path]:
        return [wheel for wheel in self.siblings.values() if wheel]


class ToolsUsed(NamedTuple):
    """What a build was seen to compile with."""

    compilers: list[str]  # as each names itself; none, if no compile was seen
    releases: dict[str, str]  # of each CUDA header, runtime and cuda-bindings that was read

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


class Builder(Protocol):
    def build(self, request: BuildRequest, output_dir: Path) -> Artifact:
        """Put the wheel or sdist into `output_dir`."""

    def repair(self, request: BuildRequest, built: Path, output_dir: Path) -> Path:
        """The built file as it is to be shipped."""
