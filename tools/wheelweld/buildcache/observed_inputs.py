"""All that a run of the backend was observed to use, beyond what it was given."""

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from wheelweld.buildcache.build_dir import CachedBuildDir
from wheelweld.buildcache.git_inputs import GitInputs
from wheelweld.buildcache.step_store import StoredStep
from wheelweld.buildhooks.mirror import visible_names
from wheelweld.buildhooks.observation import describe, kind_in
from wheelweld.buildhooks.store.inputs import (
    UNKNOWN,
    FileState,
    Inputs,
    file_state,
    has_signature,
    remember_digests,
)
from wheelweld.buildhooks.syscalls import COMPARE_DATE, LOOK
from wheelweld.building.journal import Journal
from wheelweld.files import MANY_FILES
from wheelweld.memos import cache_key
from wheelweld.sources.snapshot import Snapshot


class OutsideCheck:
    """Most of one build's outside inputs are the next one's too, and need no second check."""

    def __init__(self) -> None:
        self._unchanged = Inputs.empty()

    def first_change(self, outside: Inputs) -> str | None:
        with MANY_FILES:
            if not (changed := outside.without(self._unchanged).first_change()):
                self._unchanged = outside
        return changed

    def forget(self) -> None:
        self._unchanged = Inputs.empty()


@dataclass(frozen=True)
class ObservedInputs:
    """The checkout's paths are from the package, so that they hold in any checkout."""

    outside: Inputs  # system headers, libraries, programs and all else beyond the checkout
    discovered: dict[str, FileState]  # the checkout's files that were read, beyond the snapshot
    looks: dict[str, str]  # those that were only asked about, or not found
    listings: dict[str, list[str]]
    mtime_sensitive: list[str]  # the source files whose dates may have been compared
    date_order: str
    git: GitInputs | None  # None if the build did not use it
    why_uncacheable: list[str]  # each completes "the last build ...", and forbids the wheel's reuse

    @classmethod
    def decode(cls, fields: dict[str, Any]) -> "ObservedInputs":
        fields["outside"] = Inputs.decode(fields["outside"])
        fields["discovered"] = {
            name: FileState(*state) for name, state in fields["discovered"].items()
        }
        fields["git"] = fields["git"] and GitInputs.decode(fields["git"])
        return cls(**fields)

    @classmethod
    def of(
        cls,
        journal: Journal,
        steps: Iterable[StoredStep],
        snapshot: Snapshot,
        build_dir: CachedBuildDir,
        ours: Collection[str],
    ) -> "ObservedInputs":
        """`ours` are the folders of wheelweld's that the backend was given, beside `build_dir`."""
        observations, reports = journal.observations, journal.mirror_reports
        made = [path for seen in observations for path, was in seen.written.items() if not was]
        own = tuple(f"{folder}/" for folder in (build_dir.path, *ours))
        made_outside = tuple(f"{path}/" for path in made if not path.startswith(own))

        def is_outside(path: str) -> bool:
            return not f"{path}/".startswith(own + made_outside)

        discovered: dict[str, FileState] = {}
        looks: dict[str, str] = {}
        listings: dict[str, list[str]] = {}
        for report in reports:
            looks |= {snapshot.name_of(path): state for path, state in report.looked.items()}
            listings |= {snapshot.name_of(path): names for path, names in report.listed.items()}
            for path, was in report.read.items():
                state = file_state(path) if has_signature(path, was) else FileState(UNKNOWN, [])
                discovered[snapshot.name_of(path)] = state
        layout, uses = snapshot.layout(build_dir.source), journal.uses()
        used_by_backend = map(layout.original, uses)
        # A size or date counts only where nothing explains the look, and no digest stands for it.
        by_status = {snapshot.name_of(path) for path in used_by_backend if path} - discovered.keys()
        looks = {name: was if name in by_status else kind_in(was) for name, was in looks.items()}

        copies = snapshot.including(discovered).files_in(build_dir.source)
        looked_at = (path for path, how in uses.items() if LOOK in how or COMPARE_DATE in how)
        mtime_sensitive = sorted({copies[path] for path in looked_at if path in copies})
        git_state = snapshot.git_state if any(seen.git_commands for seen in observations) else None
        return cls(
            outside=inputs_among(is_outside, journal, steps),
            discovered=discovered,
            looks=looks,
            listings=listings,
            mtime_sensitive=mtime_sensitive,
            date_order=_date_order(snapshot, mtime_sensitive),
            git=GitInputs.of(journal, git_state, layout.root_copy) if git_state else None,
            why_uncacheable=journal.why_uncacheable,
        )

    def followed_by(self, later: "ObservedInputs", snapshot: Snapshot) -> "ObservedInputs":
        """Those of two hooks of one build, or of a build and a patch."""
        mtime_sensitive = sorted({*self.mtime_sensitive, *later.mtime_sensitive})
        return ObservedInputs(
            outside=Inputs.joined([self.outside, later.outside]),
            discovered=self.discovered | later.discovered,
            looks=later.looks | self.looks,
            listings=later.listings | self.listings,
            mtime_sensitive=mtime_sensitive,
            date_order=_date_order(snapshot, mtime_sensitive),
            git=self.git.followed_by(later.git)
            if self.git and later.git
            else self.git or later.git,
            why_uncacheable=list(dict.fromkeys([*self.why_uncacheable, *later.why_uncacheable])),
        )

    def edited(self, snapshot: Snapshot) -> list[str]:
        """Those of the discovered files that have other contents now."""
        remember_digests(self.discovered.values())
        return [
            name
            for name, state in self.discovered.items()
            if file_state(str(snapshot.original(name))).digest != state.digest
        ]

    def after_edit(self, snapshot: Snapshot) -> "ObservedInputs":
        """As they are after a patch. `snapshot` includes the discovered files."""
        files = {name: snapshot.files[name] for name in self.discovered}
        return replace(
            self,
            discovered={name: FileState(file.sha256, []) for name, file in files.items()},
            git=self.git and self.git.confirmed_in(snapshot.git_state),
        )

    def why_changed(
        self,
        snapshot: Snapshot,
        hidden: list[str],
        check: OutsideCheck | None = None,
        *,
        but_edits: bool = False,
    ) -> str | None:
        """One line, or None. `but_edits` passes over what a patch can carry in."""
        if self.why_uncacheable:
            return f"the last build {self.why_uncacheable[0]}"
        if not but_edits and (edited := self.edited(snapshot)):
            return f"{edited[0]} changed"
        package = f"{snapshot.package.path}{os.sep}"
        for name, was in self.looks.items():  # too many to make a `Path` of each
            now = describe(os.path.normpath(package + name))
            if was not in (now, kind_in(now)):
                return f"{name} changed"
        for name, names in self.listings.items():
            if differing := {*names} ^ {*visible_names(str(snapshot.original(name)), hidden)}:
                return f"{snapshot.name_of(snapshot.original(name) / min(differing))} changed"
        if self.date_order != _date_order(snapshot, self.mtime_sensitive):
            return "the dates of its files changed"
        if self.git and self.git.has_changed(snapshot.git_state):
            return "the git history changed"
        changed = (check or OutsideCheck()).first_change(self.outside)
        return f"{changed} changed" if changed else None


def inputs_among(
    counts: Callable[[str], bool], journal: Journal, steps: Iterable[StoredStep]
) -> Inputs:
    """Those of a whole run, of the backend or of a patch."""
    parts = [Inputs.of(seen, counts, dates_matter=True) for seen in journal.observations]
    return Inputs.joined([*parts, *(step.manifest.inputs.only(counts) for step in steps)])


def _date_order(snapshot: Snapshot, names: list[str]) -> str:
    """A digest of which of these files is newer than which."""
    dates = []
    for name in names:
        try:
            file = snapshot.files.get(name)
            dates.append(file.mtime_ns if file else snapshot.original(name).stat().st_mtime_ns)
        except OSError:
            dates.append(0)
    rank = {date: place for place, date in enumerate(sorted(set(dates)))}
    return cache_key([rank[date] for date in dates])
