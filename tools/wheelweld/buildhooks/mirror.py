"""Filling the build's copy from the checkout, as the build reaches for files that the copy lacks.

The copy starts with the package's own source. Any other file comes while the call that looks for it
is stopped. A folder that is listed gets its names, with empty files that are filled when opened.
"""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .. import memos
from . import old_output
from .observation import MISSING, describe, signature
from .syscalls import CHANGE, LIST, LOOK, MKDIR, MOVE, READ, REMOVE, WRITE

LEVEL = "_"  # in the copy, the name of the root and of each folder above it
# So much older than it is, a file that may have been generated is out of date beside any source.
BACKDATED_NS = 20 * 365 * 86400 * 10**9
_START_OF_ZIP_TIME_NS = 315_619_200 * 10**9
_MOST_LINKS = 40
_NOT_NAMES = ("", os.curdir, os.pardir)


class Layout(NamedTuple):
    """How the copy stands for the checkout."""

    top: str  # the copy's outermost folder
    root: str  # the checkout's
    levels: int  # from `top` down to the root's copy

    @property
    def root_copy(self) -> str:
        return self.top + f"{os.sep}{LEVEL}" * self.levels

    def original(self, path: str) -> str | None:
        """What a path in the copy, with no link on its way, stands for."""
        folder, original = self.root_copy, self.root
        while not (path + os.sep).startswith(folder + os.sep):
            if folder == self.top or original == os.path.dirname(original):
                return None
            folder, original = os.path.dirname(folder), os.path.dirname(original)
        return os.path.join(original, path[len(folder) + 1 :]) if path != folder else original

    def copy_of(self, original: str) -> str:
        if original.startswith(self.root + os.sep):
            return self.root_copy + original[len(self.root) :]
        return os.path.normpath(os.path.join(self.root_copy, os.path.relpath(original, self.root)))


class Rules(NamedTuple):
    """Which files the build gets. Each path is the checkout's, and holds for all below it."""

    untracked: list[str] | None  # None with no git, where every file is
    ignored: list[str]
    hidden: list[str]  # old output, besides what `old_output` knows
    allowed: list[str]  # the build gets these, whatever they look like
    committed_only: bool = False  # for a release: the build gets no stray file of the checkout


class Report(NamedTuple):
    """What the build had from the checkout, by the checkout's paths."""

    read: dict[str, list[int]]  # with its signature
    looked: dict[str, str]
    listed: dict[str, list[str]]
    held_back: list[str]  # as old output, though the build asked for it or listed its folder
    made_names: list[str]  # the `output_name` of each file that the build wrote, wherever
    unavailable: list[str]  # opened, and no plain file that can be copied
    output_folders: list[str]  # given to the build, and shown by its writes to be old output


def visible_names(folder: str, hidden: list[str]) -> list[str]:
    """For a cache key: the names in a folder of the checkout that could sway a build."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return []
    return sorted(
        entry.name
        for entry in entries
        if not old_output.NEVER_SOURCE.fullmatch(entry.name)
        and entry.path not in hidden
        and not (entry.is_dir() and old_output.is_output_folder(entry.path))
    )


def backdated(mtime_ns: int) -> int:
    return max(mtime_ns - BACKDATED_NS, _START_OF_ZIP_TIME_NS)


def copy_link(original: str, copy: str, layout: Layout) -> None:
    """A link that names a place in the checkout by its full path gets that place in the copy."""
    target = os.readlink(original)
    if (target + os.sep).startswith(layout.root + os.sep):
        target = layout.copy_of(target)
    os.symlink(target, copy)


class Mirror:
    def __init__(self, layout: Layout, rules: Rules) -> None:
        self.links: dict[str, str] = {}  # each that was followed, as `describe` had it
        self._layout, self._rules = layout, rules
        self._top = layout.top + os.sep
        self._build_folder = os.path.dirname(layout.top) + os.sep  # each change in it is noted
        self._root_and_above = {layout.root, *_parents(layout.root)}
        self._untracked = None if rules.untracked is None else set(rules.untracked)
        self._ignored, self._hidden = set(rules.ignored), set(rules.hidden)
        self._allowed = set(rules.allowed)
        self._report = Report({}, {}, {}, [], [], [], [])
        self._settled: set[str] = set()  # never brought again: the build may have removed it
        self._empty: dict[str, str] = {}  # the files that are not filled yet, with their originals
        self._brought_folders: set[str] = set()
        self._by_inode: dict[tuple[int, int], str] = {}
        self._real_folders: dict[str, str] = {}  # missing ones too
        self._passed: set[str] = set()  # each part of the way to those
        self._not_links: set[str] = set()  # in those folders, and reached already
        # Written, moved or removed. While one of these is missing, a link may be about to appear.
        self._changed: set[str] = set()
        self._is_output_folder: dict[str, bool] = {}
        self._held_back: set[str] = set()
        self._made: set[str] = set()  # by their originals
        self._made_names: set[str] = set()  # anywhere in the build folder
        self._overwritten: set[str] = set()  # the folders of `output_folders`, if they mattered
        self._is_unobserved = False

    @classmethod
    def load(cls, file: str) -> Mirror:
        def decode(fields: Any) -> Mirror:
            return cls(Layout(*fields[0]), Rules(*fields[1]))

        mirror = memos.load(file, decode)
        assert mirror, f"{file} is damaged"
        return mirror

    def prepare(self, path: str, use: str) -> str:
        """Have the copy hold what this use of `path` needs. Returns the file that it leads to."""
        real = self._real_path(path, use)
        if use == LOOK or (use == READ and real not in self._empty):
            return real
        if use in (REMOVE, MOVE, WRITE):  # then it is no longer a name of its original
            self._by_inode = {k: v for k, v in self._by_inode.items() if not _is_in(v, {real})}
        if use == CHANGE and not os.path.lexists(real):
            use = WRITE
        if use == WRITE:
            self._made_names.add(old_output.output_name(real))
        original = self._layout.original(real) if real.startswith(self._top) else None
        if original is None or f"{os.sep}.git{os.sep}" in real:
            return real
        if use == LIST:
            self._list(real, original)
        elif use in (WRITE, MKDIR):
            self._note_write(original)
            self._empty.pop(real, None)
        elif use == REMOVE:
            self._empty.pop(real, None)
        elif use == MOVE:
            self._fill_tree(real)
        else:
            self._fill(real)
        return real

    def fill_checkout(self) -> None:
        if self._is_unobserved:
            return
        self._is_unobserved = True
        self._fill_tree(self._layout.root_copy)
        # A link may lead out of the checkout.
        for folder, folders, files in os.walk(self._layout.root_copy):
            for path in filter(os.path.islink, (os.path.join(folder, n) for n in folders + files)):
                self._fill_tree(self._resolve(path))

    def _fill_tree(self, path: str) -> None:
        """Bring all that is at or below a path of the copy."""
        self._fill(path)
        original = self._layout.original(path) if path.startswith(self._top) else None
        if original and os.path.isdir(path) and not os.path.islink(path):
            self._list(path, original)
            for name in set(os.listdir(path)) - {".git"}:
                self._fill_tree(os.path.join(path, name))

    def finish(self) -> Report:
        for path in self._empty:  # a later run on this copy would take it for the real file
            with suppress(OSError):
                os.remove(path)
        self._empty.clear()
        listed, looked = self._report.listed, self._report.looked
        # What the checkout has there would be held back, so a build in it changes no input.
        for path in self._made:
            if path in self._held_back or old_output.has_output_name(path):
                looked.pop(path, None)
                listed.pop(path, None)
        return self._report._replace(
            held_back=sorted(self._held_back - self._made),
            made_names=sorted(self._made_names),
            output_folders=sorted(
                folder for folder in self._overwritten if any(_is_in(f, {folder}) for f in listed)
            ),
        )

    def _real_path(self, path: str, use: str) -> str:
        if use in (WRITE, REMOVE, MOVE):
            self._note_change(real := self._resolve(path, follow=False))
            return self._resolve(path) if use == WRITE else real
        # A compiler asks for thousands of names in a few folders, and nvcc asks twice.
        folder, _, name = path.rpartition(os.sep)
        if not (real_folder := self._real_folders.get(folder)) or name in _NOT_NAMES:
            return self._resolve(path)
        if (real := f"{real_folder.rstrip(os.sep)}{os.sep}{name}") in self._not_links:
            return real
        self._reach(real)
        if os.path.islink(real):
            return self._resolve(path)
        if self._is_steady(real):
            self._not_links.add(real)
        return real

    def _resolve(
        self, path: str, *, follow: bool = True, is_folder: bool = False, links: int = 0
    ) -> str:
        """Like `realpath`, and it brings each part of the path on its way."""
        if is_folder and (known := self._real_folders.get(path)):
            return known
        folder, name = os.path.split(path)
        if links > _MOST_LINKS:
            return path
        if not name:
            return self._real_folders.setdefault(path, path)
        real = self._resolve(folder, is_folder=True, links=links)
        is_lasting = is_folder and folder in self._real_folders
        if name == os.pardir:
            real = os.path.dirname(real)
        elif name != os.curdir:
            self._reach(real := os.path.join(real, name))
            if is_lasting := is_lasting and (self._is_steady(real) or os.path.isdir(real)):
                self._passed.add(real)
            if follow and os.path.islink(real):
                self.links.setdefault(real, describe(real))
                target = os.path.join(os.path.dirname(real), os.readlink(real))
                target = target.rstrip(os.sep) or os.sep
                real = self._resolve(target, is_folder=is_folder, links=links + 1)
                is_lasting = is_lasting and target in self._real_folders
        if is_lasting:
            self._real_folders[path] = real
        return real

    def _reach(self, path: str) -> None:
        if path not in self._settled and path.startswith(self._top):
            self._settled.add(path)
            self._bring(path, is_asked_for=True)
        elif path in self._empty:
            self._report.looked.setdefault(self._empty[path], describe(self._empty[path]))

    def _is_steady(self, path: str) -> bool:
        """Whether no link can appear there before a call of `_note_change`."""
        return path not in self._changed and path.startswith(self._build_folder)

    def _note_change(self, path: str) -> None:
        self._changed.add(path)
        self._not_links.discard(path)
        if path in self._passed:
            self._real_folders.clear()
            self._not_links.clear()
            self._passed.clear()

    def _bring(self, path: str, *, is_asked_for: bool) -> bool:
        """A file comes empty, with its size and date. Returns whether the copy now has the path."""
        original = self._layout.original(path)
        if os.path.lexists(path) or original is None:
            return True
        if any(map(old_output.NEVER_SOURCE.fullmatch, path[len(self._top) :].split(os.sep))):
            return False
        if original in self._root_and_above:  # a folder that the copy has under another name
            os.symlink(LEVEL, path)
            return True
        description = describe(original)
        if is_asked_for:
            self._report.looked[original] = description
        if description == MISSING:
            return False
        if not (_is_in(original, self._allowed) or self._is_source(original, is_asked_for)):
            return False
        if not os.path.isdir(os.path.dirname(path)):
            if not _is_in(original, self._allowed):  # the build has removed its folder
                return False
            os.makedirs(os.path.dirname(path))
        status = os.lstat(original)
        if stat.S_ISLNK(status.st_mode) and os.name != "nt":
            copy_link(original, path, self._layout)
            self._report.looked[original] = description
        elif os.path.isdir(original):
            os.mkdir(path)
            self._brought_folders.add(original)
        elif status.st_nlink > 1 and (twin := self._by_inode.get(_inode(status))):
            self._fill(twin)
            os.link(twin, path)
            self._report.read[original] = signature(status)
        else:
            with open(path, "xb") as stream:
                stream.truncate(status.st_size)
            self._copy_status(original, path, status)
            self._empty[path] = original
            if status.st_nlink > 1:
                self._by_inode[_inode(status)] = path
        return True

    def _fill(self, path: str) -> None:
        if (original := self._empty.pop(path, None)) is None:
            return
        try:
            status = os.stat(original)
            if not stat.S_ISREG(status.st_mode):
                raise OSError
            os.chmod(path, stat.S_IRUSR | stat.S_IWUSR)
            shutil.copyfile(original, path)
        except OSError:
            self._report.unavailable.append(original)
        else:
            self._copy_status(original, path, status)
            self._report.read[original] = signature(status)

    def _copy_status(self, original: str, path: str, status: os.stat_result) -> None:
        mtime = status.st_mtime_ns
        if _is_in(original, self._ignored) or old_output.is_compiled(original):
            mtime = backdated(mtime)
        os.utime(path, ns=(mtime, mtime))
        os.chmod(path, stat.S_IMODE(status.st_mode))

    def _list(self, folder: str, original: str) -> None:
        if original in self._report.listed or not os.path.isdir(folder):
            return
        self._report.listed[original] = visible_names(original, self._rules.hidden)
        try:
            names = os.listdir(original)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return
        for path in (os.path.join(folder, name) for name in names):
            # One that is held back stays unsettled: the build may yet ask for it by name.
            if path not in self._settled and self._bring(path, is_asked_for=False):
                self._settled.add(path)

    def _note_write(self, original: str) -> None:
        """A build that writes a file which the checkout has, in a folder from which it has read
        nothing, has met the output of an earlier one."""
        self._made.add(original)
        if not os.path.isfile(original):
            return
        folders = [f for f in _parents(original) if f in self._brought_folders]
        folders = [f for f in folders if self._is_untracked(f)]
        if folders and not any(_is_in(file, {folders[-1]}) for file in self._report.read):
            self._overwritten.add(folders[-1])

    def _is_source(self, original: str, is_asked_for: bool) -> bool:
        """If not, and the build might miss it, it is noted as held back."""
        if not self._is_untracked(original):
            return True
        if self._rules.committed_only and self._untracked is not None:
            if not (is_asked_for or self._is_untracked(os.path.dirname(original))):
                return False  # a listing shows what a new clone would
            is_in_repository = _is_in(original, {self._layout.root})
            if is_in_repository and not _is_in(original, self._ignored):
                self._held_back.add(original)
                return False
        if self._is_in_output(original):
            if is_asked_for:
                self._held_back.add(original)
            return False
        if not old_output.is_compiled(original):
            return True
        if self._is_unobserved:  # nothing will tell whether the build needs it
            return not old_output.has_source_beside(original)
        if is_asked_for or not original.endswith(".html"):
            self._held_back.add(original)
        return False

    def _is_in_output(self, original: str) -> bool:
        for folder in (original, *_parents(original)):
            if folder in self._root_and_above or not self._is_untracked(folder):
                break
            if folder not in self._is_output_folder:
                is_output = folder in self._hidden or old_output.is_output_folder(folder)
                self._is_output_folder[folder] = is_output
            if self._is_output_folder[folder]:
                return True
        return False

    def _is_untracked(self, original: str) -> bool:
        is_in_repository = self._untracked is not None and _is_in(original, {self._layout.root})
        return not is_in_repository or _is_in(original, self._untracked or set())


def _parents(path: str) -> Iterator[str]:
    while path != (path := os.path.dirname(path)):
        yield path


def _is_in(path: str, places: set[str]) -> bool:
    return path in places or not places.isdisjoint(_parents(path))


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
