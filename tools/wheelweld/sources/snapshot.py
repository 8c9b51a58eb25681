"""A package's source at one moment, by content, and the copy of it that gets built."""

import hashlib
import math
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wheelweld.buildhooks import old_output
from wheelweld.buildhooks.mirror import Layout, Mirror, Rules, backdated, copy_link
from wheelweld.buildhooks.observation import signature
from wheelweld.buildhooks.store.inputs import FileState, file_state
from wheelweld.config.project import Package
from wheelweld.files import remove_tree, sha256
from wheelweld.git import git_root
from wheelweld.sources.git_state import GitState, read_git_state
from wheelweld.sources.listing import (
    SOURCE_SUFFIXES,
    extra_inputs,
    list_source,
    source_files,
    untracked_paths,
)

# The files that are likeliest to be edited are held, up to this many bytes and files of a package,
# so that the user can go on while a build waits its turn. Any other that changes meanwhile, as
# a log does, is left out of the copy: a build that wants it gets it as it gets an outside file.
_BYTES_HELD, _FILES_HELD = 8 * 2**20, 1000
_LIKELY_EDITED = (*SOURCE_SUFFIXES, ".py", ".toml")
# The copy lies a multiple of this deep: `..` never leaves it, and most checkouts share a path.
_LEVELS = 8


class SourceFile(NamedTuple):
    sha256: str
    mode: int
    mtime_ns: int
    signature: list[int]  # a file that still has it need not be read again
    content: bytes | None = None

    def write(self, original: Path, target: Path) -> bool:
        """False, with nothing written, if the original has changed since the snapshot."""
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        if self.content is not None:
            target.write_bytes(self.content)
        elif not original.is_file() or sha256(shutil.copyfile(original, target)) != self.sha256:
            target.unlink(missing_ok=True)
            return False
        # Checked-in output, such as Cython's, must not pass for up to date.
        mtime = backdated(self.mtime_ns) if old_output.is_compiled(str(original)) else self.mtime_ns
        os.utime(target, ns=(mtime, mtime))
        if os.name != "nt":
            target.chmod(self.mode)
        return True


@dataclass(frozen=True)
class Snapshot:
    """What the copy starts with. A mirror brings any other file that the build reaches for."""

    package: Package
    root: Path  # of the checkout
    files: dict[str, SourceFile]  # by path from the package, which is the same in every checkout
    links: dict[str, str] = field(default_factory=dict)  # the same, with where each leads
    is_in_git: bool = False
    is_sdist: bool = False

    @cached_property
    def git_state(self) -> GitState | None:
        return read_git_state(self.root) if self.is_in_git else None

    @cached_property
    def digests(self) -> dict[str, str]:
        """For a cache key."""
        # Only whether a file can be run shows in a wheel, and the rest differs with each umask.
        files = {name: f"{f.sha256} {f.mode & stat.S_IXUSR:o}" for name, f in self.files.items()}
        return files | {name: f"link to {target}" for name, target in self.links.items()}

    @cached_property
    def paths(self) -> list[Path]:
        """Of its files, and of those that its links lead to."""
        paths = {self.original(name) for name in self.files}
        return sorted(paths.union(source_files(self.package.path)) if self.links else paths)

    def original(self, name: str) -> Path:
        return Path(os.path.normpath(self.package.path / name))

    def name_of(self, original: str | Path) -> str:
        return os.path.relpath(original, self.package.path).replace(os.sep, "/")

    def including(self, names: Iterable[str]) -> "Snapshot":
        """With those of these files that exist."""
        more = {name: self.original(name).stat() for name in names if self.original(name).is_file()}
        extended = replace(self, files=_read_all(self.package.path, more, {}) | self.files)
        if "git_state" in vars(self):
            vars(extended)["git_state"] = self.git_state
        return extended

    def layout(self, copy: Path) -> Layout:
        """In the folder `copy`. On Windows, paths must be short, and no mirror fills it."""
        if self.is_sdist or os.name == "nt":
            return Layout(str(copy), str(self.root), 0)
        depth = math.ceil(len(self.root.parts) / _LEVELS) * _LEVELS
        return Layout(str(copy), str(self.root), depth)

    def package_in(self, copy: Path) -> Path:
        return Path(self.layout(copy).copy_of(str(self.package.path)))

    def files_in(self, copy: Path) -> dict[str, str]:
        """The name of each file, by its path in `copy`."""
        package = f"{self.package_in(copy)}{os.sep}"
        return {os.path.normpath(package + name): name for name in self.files}

    def mirror_rules(self) -> Rules:
        if not self.git_state:
            return Rules(untracked=[] if self.is_sdist else None, ignored=[], hidden=[], allowed=[])
        roots = self.git_state.roots()
        untracked = [path for root in roots for path in untracked_paths(root, ignored=False)]
        ignored = [path for root in roots for path in untracked_paths(root, ignored=True)]
        return Rules(untracked, ignored, hidden=[], allowed=[])

    def copy_to(self, folder: Path) -> Path:
        """Replace `folder` with the snapshot alone, and return the package's place in it."""
        remove_tree(folder)
        package_copy, layout = self.package_in(folder), self.layout(folder)
        package_copy.mkdir(parents=True)
        by_inode: dict[tuple[int, str], str] = {}
        for path, name in self.files_in(folder).items():
            file = self.files[name]
            # Two names of one file stay that. A file that was saved just now has no signature.
            twin = (
                by_inode.setdefault((file.signature[0], file.sha256), path)
                if file.signature
                else path
            )
            if twin == path or not os.path.exists(twin):
                file.write(self.original(name), Path(path))
            else:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                os.link(twin, path)
        for name in self.links:
            (package_copy / name).parent.mkdir(parents=True, exist_ok=True)
            copy_link(str(self.original(name)), str(package_copy / name), layout)
        if self.git_state:
            self.git_state.recreate_in(Path(layout.root_copy))
        return package_copy

    def copy_whole_checkout_to(self, folder: Path, rules: Rules) -> Path:
        """For a build that nothing observes, and so nothing can bring a file to."""
        package_copy = self.copy_to(folder)
        Mirror(self.layout(folder), rules).fill_checkout()
        return package_copy


def take_snapshot(
    package: Package,
    project_root: Path | None = None,
    *,
    without: Path | None = None,
    known: Mapping[str, FileState] | None = None,
) -> Snapshot:
    """`without` is the output folder, whose wheels are no source even if it is in the package.

    `known` has the digests of an earlier snapshot, by name.
    """
    listing = list_source(package.path)
    statuses, links = listing.files, listing.links
    # The front end reads pyproject.toml itself, whether or not git ignores it.
    more = [*extra_inputs(package), *filter(Path.is_file, [package.pyproject_file])]
    if os.name == "nt" and links:  # where making a link takes a privilege
        more, links = [*more, *source_files(package.path)], []
    for path in more:
        name = os.path.relpath(path, package.path).replace(os.sep, "/")
        if not any(f"{name}/".startswith(f"{link}/") for link in links):
            statuses[name] = path.stat()
    if without:
        folder = os.path.relpath(without, package.path).replace(os.sep, "/")
        wheels = [name for name in statuses if name.endswith(".whl")]
        for name in wheels:
            if (name.rpartition("/")[0] or ".") == folder:
                del statuses[name]

    root = (listing.is_in_git and git_root(package.path)) or project_root or package.path
    if not package.path.is_relative_to(root):
        root = package.path
    if os.name == "nt" and not listing.is_in_git:
        root = Path(os.path.commonpath([root, *(path.parent for path in more)]))
    targets = {name: os.readlink(package.path / name) for name in links}
    files = _read_all(package.path, statuses, known or {})
    return Snapshot(package, root, files, targets, listing.is_in_git)


def snapshot_of_sdist(package: Package, unpacked: Path) -> Snapshot:
    """Every file of an sdist is source, and it reaches for nothing outside itself."""
    paths = sorted(filter(Path.is_file, unpacked.rglob("*")))
    statuses = {path.relative_to(unpacked).as_posix(): path.stat() for path in paths}
    files = _read_all(unpacked, statuses, {})
    return Snapshot(replace(package, path=unpacked), unpacked, files, is_sdist=True)


def _read_all(
    folder: Path, statuses: Mapping[str, os.stat_result], known: Mapping[str, FileState]
) -> dict[str, SourceFile]:
    files, top = {}, f"{folder}{os.sep}"
    bytes_left, files_left = _BYTES_HELD, _FILES_HELD
    for name, status in statuses.items():
        content = None
        if files_left and status.st_size <= bytes_left and name.endswith(_LIKELY_EDITED):
            with open(top + name, "rb") as stream:
                content = stream.read()
            bytes_left, files_left = bytes_left - len(content), files_left - 1
            state = FileState(hashlib.sha256(content).hexdigest(), signature(status))
        elif name in known and known[name].signature == signature(status):
            state = known[name]
        else:
            state = file_state(top + name)
        mode = stat.S_IMODE(status.st_mode)
        files[name] = SourceFile(state.digest, mode, status.st_mtime_ns, state.signature, content)
    return files
