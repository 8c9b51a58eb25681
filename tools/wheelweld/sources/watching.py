"""Waiting until a package's source has been saved."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import watchfiles

from wheelweld.config.project import Package
from wheelweld.errors import WheelweldError
from wheelweld.sources.listing import source_files, source_folders
from wheelweld.sources.outside import outside_files

_LOOK_EVERY_MS = 20
_QUIET_LOOKS = 4  # in a row, which end a burst of saves


class _Listing(NamedTuple):
    files: frozenset[Path]
    folders: frozenset[Path]


class Watcher:
    """It is told of the source's folders only: a checkout may hold environments with thousands."""

    def __init__(self) -> None:
        self._packages: list[Package] = []
        self._settings: list[Path] = []
        self._listing = _Listing(frozenset(), frozenset())
        self._events: Iterator[set[tuple[watchfiles.Change, str]]] = iter(())
        self._missed: set[Path] = set()

    def follow(self, packages: Iterable[Package], settings: Iterable[Path]) -> None:
        """From now on no save in these is missed."""
        packages, settings = list(packages), list(settings)
        is_new = (packages, settings) != (self._packages, self._settings)
        self._packages, self._settings = packages, settings
        if is_new:
            self._list_anew()

    def wait(self) -> list[Path]:
        """The files that were saved, added or removed since the last call, once there are some."""
        known = self._listing.files
        # The last saves may have brought in an outside file, which is no save of that.
        changed = self._list_anew()
        self._missed.update(filter(self._is_inside, changed))
        while True:
            named = self._burst()
            # Editors and builds write files of their own, which are no source.
            saved = named & (known | self._listing.files)
            if any(path in self._listing.folders or path.exists() for path in named - saved):
                saved |= self._list_anew()
            if saved:
                return sorted(saved)

    def _is_inside(self, file: Path) -> bool:
        return any(file.is_relative_to(package.path) for package in self._packages)

    def _burst(self) -> set[Path]:
        named, self._missed, quiet = self._missed, set(), 0
        while not named or quiet < _QUIET_LOOKS:
            events = next(self._events)
            named.update(Path(path) for _, path in events)
            quiet = 0 if events else quiet + 1
        return named

    def _list_anew(self) -> set[Path]:
        """Returns the files that have come or gone."""
        before, listing = self._listing, self._list()
        if listing.folders != before.folders:
            events = _events_in(listing.folders)
            self._missed |= {Path(path) for _, path in (*next(events), *next(self._events, ()))}
            self._events = events
            listing = listing._replace(files=self._list().files)  # with any saved meanwhile
        self._listing = listing
        return set(listing.files ^ before.files)

    def _list(self) -> _Listing:
        files, folders = set(self._settings), set[Path]()
        for package in self._packages:
            files.add(package.pyproject_file)
            with suppress(WheelweldError, OSError):  # the build will say what is wrong
                folders.update(source_folders(package.path))
                files.update(own := source_files(package.path))
                files.update(outside_files(package, own))
        files |= {file.resolve() for file in files if file.is_symlink()}
        folders |= {file.parent for file in files}
        return _Listing(frozenset(files), frozenset(filter(Path.is_dir, folders)))


def _events_in(folders: Iterable[Path]) -> Iterator[set[tuple[watchfiles.Change, str]]]:
    """It starts to listen at the first `next`, and gives an empty set for each quiet look."""
    return watchfiles.watch(
        *folders,
        watch_filter=None,
        recursive=False,
        step=_LOOK_EVERY_MS,
        rust_timeout=_LOOK_EVERY_MS,
        yield_on_timeout=True,
    )
