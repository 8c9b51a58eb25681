"""What the flow asks of a builder, which is the part that knows where the back end runs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from wheelweld.building.spec import BuildSpec, Options
from wheelweld.building.toolchain import Toolchain
from wheelweld.cuda.kernels import Kernels
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.sources.snapshot import Snapshot


@dataclass(frozen=True)
class Request:
    """A spec, with all that it is built from."""

    spec: BuildSpec
    options: Options
    snapshot: Snapshot
    toolkit: Toolkit | None
    # Each other package of the project, with its unmerged wheel if this one needs it.
    siblings: Mapping[str, Path | None]
    tokens: tuple[Path, ...]  # a file to lock for each core that the builds share
    kernels: Kernels | None  # None for a package that runs no nvcc
    # What another major's build came out as, if this one's first did not.
    version: str | None = field(default=None, kw_only=True)
    # The compile_commands.json that is to list its compiler calls.
    database: Path | None = field(default=None, kw_only=True)

    @property
    def label(self) -> str:
        return self.spec.label

    @property
    def sibling_wheels(self) -> list[Path]:
        return [wheel for wheel in self.siblings.values() if wheel]

    @property
    def dev(self) -> bool:
        return self.options.dev and self.toolkit is not None

    @property
    def debug_info(self) -> bool:
        return self.options.debug_info and self.toolkit is not None


@dataclass(frozen=True)
class Artifact:
    """The wheel or sdist that a back end made."""

    path: Path
    built_with: Mapping[str, str]  # the version of each build requirement and tool
    toolchain: Toolchain
    reason: str | None  # why the back end ran, if it did
    steps_run: Counter[str] = field(default_factory=Counter)  # by kind: cython, compile, link


class Builder(Protocol):
    def build(self, request: Request, output_dir: Path) -> Artifact:
        """Run the package's back end, or find that its last result still holds."""

    def repair(self, request: Request, built: Path, output_dir: Path) -> Path:
        """The built file as it is to be shipped."""
