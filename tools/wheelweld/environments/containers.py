"""The container engine, the folders of builds through cibuildwheel, and killed builds' remains."""

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wheelweld import process
from wheelweld.environments.cache import cache_entries, cache_folder, entry_name, try_lock
from wheelweld.errors import WheelweldError
from wheelweld.files import remove_tree

ENGINES = ("docker", "podman")
# `docker create` and `podman create` print it, and cibuildwheel lets that through.
_CONTAINER_ID = re.compile(rb"^[0-9a-f]{64}$", re.MULTILINE)


def find_engine(among: Sequence[str] = ENGINES) -> str:
    """The first that is installed, unless that is a Docker which cannot serve."""
    installed = [engine for engine in among if shutil.which(engine)]
    if not installed:
        names = " or ".join(engine.capitalize() for engine in among)
        raise WheelweldError(f"cibuildwheel builds for Linux in a container: install {names}")
    return "podman" if len(installed) > 1 and not _has_working_docker() else installed[0]


def _has_working_docker() -> bool:
    """Its daemon may be off. Podman has a script of that name, which cibuildwheel cannot use."""
    try:
        return "podman" not in process.run(["docker", "version"], with_stderr=True).lower()
    except WheelweldError:
        return False


@dataclass(frozen=True)
class ContainerBuildDir:
    """One path for every checkout: with no container, as on Windows, it gets into the binaries.

    The names are short because MSVC stops at 260 characters, and setuptools can put the whole path
    of a source into that of its object file.
    """

    path: Path

    @classmethod
    def of(cls, label: str, *, windows: bool) -> "ContainerBuildDir":
        return cls(cache_folder("releases") / entry_name(label.replace(" ", "-"), windows=windows))

    @property
    def stage(self) -> Path:
        """There only while a build runs, or after one was killed."""
        return self.path / "t"

    @property
    def source(self) -> Path:
        return self.stage / "s"

    @property
    def steps(self) -> Path:
        return self.path / "steps"

    @property
    def log(self) -> Path:
        return self.path / "build.log"

    def clear_up_after_a_kill(self) -> None:
        """Only with the folder's lock held."""
        if not self.stage.exists():
            return
        if self.log.exists() and (container := _CONTAINER_ID.search(self.log.read_bytes())):
            for engine in ENGINES:
                with suppress(WheelweldError):  # it was the other engine's, or is gone
                    process.run([engine, "rm", "--force", "--volumes", container[0].decode()])
        remove_tree(self.stage)


def remove_abandoned_containers() -> None:
    """Of any package, since the build that was killed may never be asked for again."""
    for build_dir in map(ContainerBuildDir, cache_entries("releases")):
        if build_dir.stage.exists():
            with suppress(OSError), try_lock(build_dir.path) as is_held:
                if is_held:
                    build_dir.clear_up_after_a_kill()
