"""The folder in which one local build runs."""

from dataclasses import dataclass
from pathlib import Path

from wheelweld.files import remove_tree


@dataclass(frozen=True)
class BuildDir:
    path: Path

    def empty_scratch(self) -> None:
        remove_tree(self.scratch)
        self.temporary.mkdir(parents=True)

    @property
    def environment(self) -> Path:
        return self.path / "env"

    @property
    def source(self) -> Path:
        """The copy of the package."""
        return self.path / "source"

    @property
    def log(self) -> Path:
        return self.path / "build.log"

    @property
    def busy(self) -> Path:
        """Locked while any process of the build lives."""
        return self.path / "busy"

    @property
    def scratch(self) -> Path:
        """Emptied before each run of the backend. It holds all that follows."""
        return self.path / "scratch"

    @property
    def output(self) -> Path:
        return self.scratch / "output"

    @property
    def journal(self) -> Path:
        return self.scratch / "journal"

    @property
    def stray_depfile(self) -> Path:
        """The headers of compiles that did not come through the shims, where nothing observes."""
        return self.scratch / "stray.d"

    @property
    def mirror(self) -> Path:
        """The rules by which the copy is filled."""
        return self.scratch / "mirror.json"

    @property
    def backend_build(self) -> Path:
        """The build folder of CMake or Meson."""
        return self.scratch / "build"

    @property
    def add_ons(self) -> Path:
        """The headers and libraries of NVIDIA's other wheels, if the build requires any."""
        return self.scratch / "add-ons"

    @property
    def shims(self) -> Path:
        return self.scratch / "shims"

    @property
    def temporary(self) -> Path:
        return self.scratch / "tmp"
