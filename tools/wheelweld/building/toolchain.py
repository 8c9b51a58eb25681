"""What a build was seen to compile with."""

from typing import NamedTuple

from wheelweld.building.steps.releases import BINDINGS


class Toolchain(NamedTuple):
    compilers: list[str]  # as each names itself; none, if no compile was seen
    releases: dict[str, str]  # of each CUDA header, runtime and cuda-bindings that was read

    @property
    def bindings(self) -> str | None:
        """The release of cuda-bindings whose .pxd files were read."""
        found = (release for path, release in self.releases.items() if path.endswith(BINDINGS))
        return next(found, None)
