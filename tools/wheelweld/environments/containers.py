"""The folders of builds through cibuildwheel, and the containers that a killed one leaves."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wheelweld import process
from wheelweld.environments.cache import cache_entries, cache_folder, try_lock
from wheelweld.errors import WheelweldError
from wheelweld.files import remove_tree

# `docker create` and `podman create` print it, and cibuildwheel lets that through.
_CONTAINER_ID = re.compile(rb"^[0-9a-f]{64}$", re.MULTILINE)


@dataclass(frozen=True)
class ContainerBuildDir:
    """One path for every checkout: with no container, as on Windows, it gets into the binaries.

    The names are short because MSVC stops at 260 characters, and setuptools can put the whole path
    of a source into that of its object file.
    """

    path: Path

    @classmethod
    def of(cls, label: str, *, windows: bool) -> "ContainerBuildDir":
        short = hashlib.sha256(label.encode()).hexdigest()[:6]
        return cls(cache_folder("releases") / (short if windows else label.replace(" ", "-")))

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
            for engine in ("docker", "podman"):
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
