"""Waiting until a package's source has been saved."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles

from wheelweld.config.project import Package
from wheelweld.errors import WheelweldError
from wheelweld.sources.listing import extra_inputs, source_files, source_folders

_POLL_EVERY_MS = 10  # a look goes on until one poll brings nothing new
_QUIET_LOOK_MS = 20
_QUIET_LOOKS = 4  # in a row, which end a burst of saves. A lone save waits for one


class Watcher:
    """It is told of the source's folders only: a checkout may hold environments with thousands."""

    def __init__(self) -> None:
        self._packages: list[Package] = []
        self._settings: list[Path] = []
        self._discovered: set[Path] = set()
        self._ignored: dict[Path, int | None] = {}  # each with the date that a round gave it
        self._files: set[Path] = set()
        self._folders: set[Path] = set()  # those that are gone too, as they may come back
        self._watched: set[Path] = set()
        self._strays: set[Path] = set()  # files of editors and builds, which are no source
        self._looks: Iterator[set[Path]] = iter(())
        self._missed: set[Path] = set()
        self._round_began_ns = time.time_ns()

    def follow(self, packages: Iterable[Package], settings: Iterable[Path]) -> None:
        """From now on no save in these is missed."""
        packages, settings = list(packages), list(settings)
        is_new = (packages, settings) != (self._packages, self._settings)
        self._packages, self._settings = packages, settings
        if is_new:
            self._list_anew()

    def follow_also(self, files: Iterable[Path]) -> None:
        """Those of the checkout that a build has read, beyond its package's source."""
        self._discovered.update(files)

    def ignore(self, paths: Iterable[Path]) -> None:
        """Files that a round has written. A later save of one counts again."""
        self._ignored |= {path: _date_of(path) for path in paths}
        self._files = set(filter(self._counts, self._files))

    def wait(self) -> list[Path]:
        """The files that were saved, added or removed since the last call, once there are some."""
        saved = set(filter(self._was_saved_in_round, self._list_anew()))
        while True:
            named = self._burst(has_begun=bool(saved))
            saved |= named & self._files
            # A folder in the place of another has other files, and nothing listens to it yet.
            if replaced := named & self._watched:
                saved |= {file for file in self._files if not replaced.isdisjoint(file.parents)}
                self._watched.clear()
            if replaced or not saved or any(map(self._has_come_or_gone, named - self._strays)):
                saved |= self._list_anew()
                self._strays |= set(filter(Path.is_file, named - self._files))
            if saved:
                self._round_began_ns = time.time_ns()
                return sorted(saved)

    def _was_saved_in_round(self, file: Path) -> bool:
        """An edit may bring in or let go an outside file, which is no save of that."""
        with suppress(OSError):
            if not any(file.is_relative_to(package.path) for package in self._packages):
                return file.stat().st_mtime_ns > self._round_began_ns
        return True

    def _has_come_or_gone(self, path: Path) -> bool:
        """A plain edit need not wait for a listing."""
        return path.exists() != (path in self._files)

    def _burst(self, *, has_begun: bool) -> set[Path]:
        named, self._missed, quiet = self._missed, set(), 0
        while not (named or has_begun) or quiet < (1 if len(named) == 1 else _QUIET_LOOKS):
            paths = next(self._looks)
            # A log that is written all the time must not hold the round back.
            quiet = 0 if paths - named or paths & self._files else quiet + 1
            named |= paths
        return named

    def _list_anew(self) -> set[Path]:
        """Returns the files that have come or gone."""
        before = self._files
        self._list()
        while (folders := set(map(_nearest_folder, self._folders))) != self._watched:
            with suppress(FileNotFoundError):  # a folder has gone this moment
                looks = _looks_into(folders)
                self._missed |= next(looks) | next(self._looks, set())
                self._looks, self._watched = looks, folders
            self._list()  # with any saved meanwhile
        return self._files ^ before

    def _list(self) -> None:
        files = {*self._settings, *self._discovered}
        for package in self._packages:
            files.add(package.pyproject_file)
            with suppress(WheelweldError, OSError):  # the build will say what is wrong
                self._folders.update(source_folders(package.path))
                files.update(source_files(package.path), extra_inputs(package))
        files |= {file.resolve() for file in files if file.is_symlink()}
        self._folders |= {file.parent for file in files}
        self._files = set(filter(self._counts, files))

    def _counts(self, file: Path) -> bool:
        # With the output folder inside a package, each round's wheel would start the next.
        is_a_rounds = file in self._ignored and _date_of(file) in (None, self._ignored[file])
        return file.suffix != ".whl" and not is_a_rounds


def _date_of(file: Path) -> int | None:
    with suppress(OSError):
        return file.stat().st_mtime_ns
    return None


def _nearest_folder(path: Path) -> Path:
    can_be_watched = os.path.isdir(path) and os.access(path, os.R_OK)
    return path if can_be_watched or path == path.parent else _nearest_folder(path.parent)


def _looks_into(folders: set[Path]) -> Iterator[set[Path]]:
    """The paths that have changed since the last look. It starts to listen at the first."""
    for events in watchfiles.watch(
        *folders,
        watch_filter=None,
        recursive=False,
        step=_POLL_EVERY_MS,
        rust_timeout=_QUIET_LOOK_MS,
        yield_on_timeout=True,
    ):
        # Some systems call a folder modified whenever a file in it is.
        yield {
            Path(path)
            for change, path in events
            if change != watchfiles.Change.modified or Path(path) not in folders
        }
