"""Which files of a package are its source, as opposed to what earlier builds left there."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wheelweld.buildhooks import old_output
from wheelweld.config.project import Package
from wheelweld.config.settings import key_error
from wheelweld.config.uv_project import workspace_members
from wheelweld.git import NoRepositoryError, git, git_root

COMPILED_SUFFIXES = {".pyx", ".c", ".cc", ".cpp", ".cxx", ".cu", ".rs", ".f90"}
SOURCE_SUFFIXES = {*COMPILED_SUFFIXES, ".pxd", ".pxi", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl"}
_NOT_BUILT = {"tests", "test", "testing", "docs", "doc", "examples", "benchmarks"}


class Listing(NamedTuple):
    """What lies under one folder, by paths from there. No link is followed."""

    files: dict[str, os.stat_result]
    links: list[str]
    is_in_git: bool


def list_source(folder: Path, *, use_git: bool = True) -> Listing:
    """All that git does not ignore, less what builds and editors left among the untracked."""
    tracked, others = _known_to_git(folder) if use_git else (set(), set())
    listing, leftovers = Listing({}, [], bool(tracked or others)), _Leftovers(folder)
    if not listing.is_in_git:
        others = set(_walk(leftovers, ""))
    top = f"{folder}{os.sep}"
    for name in sorted(tracked | {name for name in others if name not in leftovers}):
        try:
            status = os.lstat(top + name)
        except (FileNotFoundError, NotADirectoryError):  # deleted, and not yet in git
            continue
        if stat.S_ISREG(status.st_mode):
            listing.files[name] = status
        elif stat.S_ISLNK(status.st_mode):
            listing.links.append(name)
        elif stat.S_ISDIR(status.st_mode):  # a submodule
            inner = list_source(folder / name)
            listing.files.update((f"{name}/{file}", found) for file, found in inner.files.items())
            listing.links.extend(f"{name}/{link}" for link in inner.links)
    return listing


def source_files(folder: Path, *, use_git: bool = True) -> list[Path]:
    """The files of `list_source`, and those that its links lead to, by their paths through them."""
    return sorted(_through_links(folder, use_git, (folder.resolve(),)))


def extra_inputs(package: Package, *, missing_ok: bool = False) -> Iterator[Path]:
    """The files that the setting of that name lists."""
    for entry in package.settings.extra_inputs:
        paths = _matches(package.path, entry)
        if not paths and not missing_ok:
            cause = f"extra-inputs names '{entry}', which is no path from {package.path}"
            raise key_error(package.pyproject_file, "extra-inputs", cause)
        for path in paths:
            if path.is_dir():
                yield from _every_file_in(path, is_in_package=path.is_relative_to(package.path))
            else:
                yield path


def declared_files(package: Package) -> list[Path]:
    """All that is known of a package's source before it is built."""
    return sorted({*source_files(package.path), *extra_inputs(package)})


def source_folders(folder: Path) -> Iterator[Path]:
    """Those in which a new file could be source, empty ones too."""
    ignored, leftovers = set(untracked_paths(folder, ignored=True)), _Leftovers(folder)
    for parent, names, _ in os.walk(folder):
        yield (here := Path(parent))
        names[:] = [
            name
            for name in names
            if str(here / name) not in ignored
            and not leftovers.has_folder((here / name).relative_to(folder).as_posix())
        ]


def untracked_paths(folder: Path, *, ignored: bool) -> list[str]:
    """All of them, or only those that git ignores. A folder stands for all that is in it."""
    options = ["--ignored", "--exclude-standard"] if ignored else []
    names = _git_listing(folder, "--others", "--directory", *options)
    return [os.path.normpath(folder / name) for name in names]


def is_built(package: Path, file: Path) -> bool:
    """False for the tests, docs and examples of the package in that folder, and its members."""
    inside = str(file).removeprefix(f"{package}{os.sep}")
    is_of_member = str(file).startswith(_members_inside(package))
    return inside.partition(os.sep)[0] not in _NOT_BUILT and not is_of_member


@cache
def _members_inside(package: Path) -> tuple[str, ...]:
    """The root of a uv workspace can be a package too."""
    return tuple(f"{member}{os.sep}" for member in workspace_members(package) if member != package)


def _through_links(folder: Path, use_git: bool, visiting: tuple[Path, ...]) -> Iterator[Path]:
    listing = list_source(folder, use_git=use_git)
    yield from map(folder.joinpath, listing.files)
    for path in map(folder.joinpath, listing.links):
        if path.is_file():
            yield path
        elif path.is_dir():
            real = path.resolve()
            if real not in visiting and real not in folder.resolve().parents:
                found = _through_links(real, use_git, (*visiting, real))
                yield from (path / file.relative_to(real) for file in found)


def _every_file_in(folder: Path, *, is_in_package: bool) -> Iterable[Path]:
    if not is_in_package:
        return source_files(folder)
    # There it can only be meant to bring in what git ignores, or what looks like old output.
    files = filter(Path.is_file, folder.rglob("*"))
    return (
        f
        for f in files
        if not any(map(old_output.NEVER_SOURCE.fullmatch, f.relative_to(folder).parts))
    )


def _matches(folder: Path, pattern: str) -> list[Path]:
    if Path(pattern).anchor:
        return []
    names = {pattern, *glob.glob(pattern, root_dir=folder, recursive=True)}
    paths = (Path(os.path.normpath(folder / name)) for name in names)
    return [path for path in paths if path.exists()]


def _known_to_git(folder: Path) -> tuple[set[str], set[str]]:
    """The tracked files and the untracked ones that are not ignored."""
    entries = _git_listing(folder, "--exclude-standard", "-t", "--cached", "--others")
    others = {entry[2:].rstrip("/") for entry in entries if entry[0] == "?"}
    return {entry[2:] for entry in entries if entry[0] != "?"}, others


def _git_listing(folder: Path, *options: str) -> list[str]:
    if git_root(folder) is None:
        return []
    try:
        return git(folder, "ls-files", "-z", *options).split("\0")[:-1]
    except NoRepositoryError:  # as in a copy of a submodule, which is then a plain folder
        return []


class _Leftovers:
    """What builds and editors have left under `top`, by path from there."""

    def __init__(self, top: Path) -> None:
        self.top = f"{top}{os.sep}"
        self._folders = {"": False}

    def __contains__(self, file: str) -> bool:
        folder, _, name = file.rpartition("/")
        if self.has_folder(folder) or old_output.NEVER_SOURCE.fullmatch(name):
            return True
        return old_output.is_compiled(self.top + file)

    def has_folder(self, folder: str) -> bool:
        if folder not in self._folders:
            parent, _, name = folder.rpartition("/")
            self._folders[folder] = (
                self.has_folder(parent)
                or bool(old_output.NEVER_SOURCE.fullmatch(name))
                or old_output.is_output_folder(self.top + folder)
            )
        return self._folders[folder]


def _walk(leftovers: _Leftovers, folder: str) -> Iterator[str]:
    for entry in os.scandir(leftovers.top + folder):
        name = f"{folder}/{entry.name}" if folder else entry.name
        if not entry.is_dir(follow_symlinks=False):
            yield name
        elif not leftovers.has_folder(name):
            yield from _walk(leftovers, name)
