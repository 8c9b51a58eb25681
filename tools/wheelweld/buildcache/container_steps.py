"""The cached steps of a build in cibuildwheel's container, which travel in and out with it."""

import shutil
from pathlib import Path, PurePosixPath

from wheelweld.buildcache.step_store import prune
from wheelweld.buildhooks.settings import CacheSettings
from wheelweld.building.builder import BuildRequest
from wheelweld.building.hook_setup import hooks_digest
from wheelweld.building.journal import Journal
from wheelweld.environments.cache import locked
from wheelweld.environments.containers import ContainerBuildDir
from wheelweld.files import link_or_copy, remove_tree


class ContainerStepCache:
    """The `StepCache` of the cibuildwheel builder, which holds the lock of the build's folder."""

    def settings(
        self, request: BuildRequest, folder: PurePosixPath, home: PurePosixPath
    ) -> CacheSettings:
        return CacheSettings(
            store=str(folder / "steps"),
            cython_salt=hooks_digest(),
            compiler_salt=hooks_digest(),
            home=str(home),
            shared=str(folder / "shared"),
        )

    def copy_in(self, request: BuildRequest, folder: Path) -> None:
        _copy(_store(request), folder / "steps")
        with locked(shared := _shared(request)):
            _copy(shared, folder / "shared")

    def take_back(self, request: BuildRequest, folder: Path, journal: Journal) -> None:
        remove_tree(store := _store(request))
        (folder / "steps").rename(store)
        prune(store, journal)
        with locked(shared := _shared(request)):
            remove_tree(shared)
            (folder / "shared").rename(shared)


def _store(request: BuildRequest) -> Path:
    return ContainerBuildDir.of(request.label, windows=False).steps


def _shared(request: BuildRequest) -> Path:
    """One for all the Pythons of a platform."""
    label = request.spec.label_for_all_pythons
    return ContainerBuildDir.of(f"{label} shared", windows=False).path


def _copy(source: Path, target: Path) -> None:
    if source.exists():
        shutil.copytree(source, target, copy_function=link_or_copy)
    else:
        target.mkdir()
