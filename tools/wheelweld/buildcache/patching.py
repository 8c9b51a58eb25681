"""Carrying an edit into the cached wheel with no backend, where that is all that one would do."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from merge_wheels._editing import replace_members
from wheelweld.buildcache.build_graph import COMMAND, COPY, Action, BuildGraph
from wheelweld.buildcache.build_record import BuildKey, BuildRecord
from wheelweld.buildcache.context import CachedContext
from wheelweld.buildcache.observed_inputs import OutsideCheck, inputs_among
from wheelweld.buildcache.step_store import StoredStep, stored_steps
from wheelweld.buildcache.workers import Worker
from wheelweld.buildhooks.compiler.step import PRECOMPILE
from wheelweld.buildhooks.journal import CommandLine
from wheelweld.buildhooks.observation import FOLDER
from wheelweld.buildhooks.settings import Settings
from wheelweld.buildhooks.store.inputs import file_digest
from wheelweld.buildhooks.worker_protocol import NEEDS_BACKEND, PACK, SCAN, Task
from wheelweld.building.builders.local.attempts import missed_files
from wheelweld.building.journal import Journal
from wheelweld.files import sha256
from wheelweld.memos import cache_key, serialize
from wheelweld.secrets import mask_bytes
from wheelweld.sources.snapshot import Snapshot
from wheelweld.wheels import merger_errors

_MORE_HAS_CHANGED = "more has changed than the text of source files"


class NeedsBackendError(Exception):
    """Completes "the backend runs, as ...": the build graph cannot account for the change."""


def patch(
    context: CachedContext, record: BuildRecord, key: BuildKey, check: OutsideCheck
) -> tuple[BuildRecord, Counter[str]]:
    """The new record, and the number of steps of each kind that ran."""
    build_dir = context.build_dir
    if record.observed.why_uncacheable:
        raise NeedsBackendError(f"the last build {record.observed.why_uncacheable[0]}")
    if not (graph := BuildGraph.load(build_dir.graph)):
        raise NeedsBackendError("it was not seen how the last build packed its wheel")
    if (edited := record.edited_files(key)) is None:
        raise NeedsBackendError(_MORE_HAS_CHANGED)
    discovered = record.observed.discovered
    # One reading says both what was edited and what the new record holds.
    snapshot = context.request.snapshot.including(discovered)
    _require(snapshot.files.keys() >= discovered.keys(), _MORE_HAS_CHANGED)
    edited += [
        name for name, was in discovered.items() if snapshot.files[name].sha256 != was.digest
    ]
    _require(bool(edited), _MORE_HAS_CHANGED)
    _require(
        graph.failed_on != cache_key(snapshot.digests), "a patch has failed on these same sources"
    )
    build_dir.journal.unlink(missing_ok=True)
    build_dir.log.write_bytes(b"")
    return _Patch(context, snapshot, graph, edited, check).apply(record, key)


class _Patch:
    def __init__(
        self,
        context: CachedContext,
        snapshot: Snapshot,
        graph: BuildGraph,
        edited: list[str],
        check: OutsideCheck,
    ) -> None:
        self._context, self._dir, self._graph = context, context.build_dir, graph
        self._snapshot, self._check = snapshot, check
        self._sources = self._snapshot.files_in(self._dir.source)
        package = self._snapshot.package_in(self._dir.source)
        self._edited = sorted({*graph.dirty, *(os.path.normpath(package / n) for n in edited)})
        self._reach = graph.reach(self._edited)
        self._environment = f"{self._dir.environment}{os.sep}"
        self._real_folder = cache(os.path.realpath)
        self._steps: list[StoredStep] = []  # those that have been done again

    def apply(self, record: BuildRecord, key: BuildKey) -> tuple[BuildRecord, Counter[str]]:
        self._require_all_explained()
        with self._context.worker() as worker:
            scans = not self._reach.changed.isdisjoint(self._graph.scans)
            if runs_cython := scans or any(action.kind == "cython" for action in self._actions()):
                worker.warm(["Cython"], [], [])  # during the checks
            _require(self._finds_what_it_left(), "a file of the last build is gone or damaged")
            # What a worker imports, at its start or for Cython, is among no step's inputs.
            if runs_cython or worker.last_used is None:
                self._require_whole_environment()
            self._edit_copy()
            self._redo_actions(worker, record)
            journal = self._context.journal()
            if self._context.workers:  # any other worker is new, and was checked above
                self._require_whole_environment_if_used(worker, journal)

            packed, members = self._dir.scratch / "members.zip", self._changed_members()
            with self._running(worker, [(PACK, str(packed), members)]) as statuses:
                self._dir.record.unlink()  # so that a failure from here on leads to the backend
                replace(self._graph, dirty=[], failed_on="").save(self._dir.graph)
            _require(statuses == [0], "packing failed")

        later = self._context.observed(journal, self._steps, is_patch=True)
        observed = record.observed.after_edit(self._snapshot).followed_by(later, self._snapshot)
        with merger_errors():
            wheel = replace_members(Path(record.artifact), packed)
        patched = replace(
            record, key=key, observed=observed, artifact=str(wheel), digest=sha256(wheel)
        )
        return patched, journal.steps_run()

    @cached_property
    def _settings(self) -> Settings:
        return self._context.settings()

    def _actions(self) -> list[Action]:
        return [self._graph.actions[index] for wave in self._reach.waves for index in wave]

    def _require_all_explained(self) -> None:
        reach, package = self._reach, self._snapshot.package_in(self._dir.source)
        for path in sorted(reach.changed):
            is_explained = (
                path.startswith(self._dir.own_prefixes)  # or its readers are not known
                and path not in reach.overwritten
                and not self._graph.is_used_by_backend(path)
            )
            if not is_explained:
                leading_to_it = (e for e in self._edited if path in self._graph.reach([e]).changed)
                name = os.path.relpath(next(leading_to_it), package)
                raise NeedsBackendError(f"it does more with {name} than compile or pack it")
        for action in self._actions():
            name = os.path.relpath(min(reach.changed.intersection(action.reads)), package)
            _require(bool(action.task), f"{action.name} that reads {name} cannot run alone")

    def _require_rest_unchanged(self, record: BuildRecord) -> None:
        changed = record.observed.why_changed(
            self._snapshot, self._context.hidden, self._check, but_edits=True
        )
        _require(not (changed or record.is_damaged()), _MORE_HAS_CHANGED)

    def _require_whole_environment_if_used(self, worker: Worker, journal: Journal) -> None:
        """It may have thousands of files, and most patches use none, or the same few."""
        used = inputs_among(self._may_be_of_environment, journal, self._steps)
        if used != worker.last_used:
            self._require_whole_environment()
        worker.last_used = used

    def _may_be_of_environment(self, path: str) -> bool:
        """A path is as it was written, and may lead there from the copy."""
        if not path.startswith(self._dir.own_prefixes):
            return path.startswith(self._environment)
        folder = self._real_folder(path.rpartition(os.sep)[0])
        return f"{folder}{os.sep}".startswith(self._environment) or os.path.islink(path)

    def _require_whole_environment(self) -> None:
        _require(self._has_whole_environment, "its environment is damaged")

    @cached_property
    def _has_whole_environment(self) -> bool:
        return not self._context.cached_environment.why_stale()

    def _finds_what_it_left(self) -> bool:
        """The backend may have removed or changed an action's other inputs when it was done."""
        actions = self._graph.actions
        is_whole = all(
            actions[index].finds_as_before(path) for index, path in self._reach.untouched
        )
        return is_whole and self._copy_is_whole()

    def _copy_is_whole(self) -> bool:
        """An edit may have a step read any file of the copy. A killed patch shows here too."""
        last_patched = self._dir.graph.stat().st_mtime_ns
        for path in self._sources.keys() - self._reach.changed:
            if not os.path.exists(path):
                return False
            was_written = os.stat(path).st_ctime_ns >= last_patched
            if (
                was_written
                and file_digest(path) != self._snapshot.files[self._sources[path]].sha256
            ):
                return False
        return True

    def _edit_copy(self) -> None:
        for path in self._edited:
            name = self._sources[path]
            is_written = self._snapshot.files[name].write(self._snapshot.original(name), Path(path))
            _require(is_written, f"{name} has changed again")

    def _redo_actions(self, worker: Worker, record: BuildRecord) -> None:
        graph = self._graph
        scans = {path: graph.scans[path] for path in self._reach.changed & graph.scans.keys()}
        _require(scans.keys() <= set(self._edited), "Cython reads a file that a step makes")
        # The scan runs beside the first wave, or alone if the edit reaches no step.
        tasks: list[Task] = [(SCAN, scans)] if scans else []
        for number, wave in enumerate(self._reach.waves or [[]]):
            for action in (graph.actions[index] for index in wave):
                assert action.task
                _make_way_for(action)
                if action.kind == COPY:
                    _require(os.path.isfile(action.task[0]), "a file that it copies is gone")
                    shutil.copy(*action.task)
                else:
                    tasks.append(tuple(action.task))
            with self._running(worker, tasks) as statuses:
                # Beside the first wave, to save time. If the backend has to run after all, it
                # finds the results of these steps in the store.
                if number == 0:
                    self._require_rest_unchanged(record)
            if not tasks:
                continue
            scan_differs = (SCAN, scans) in tasks and statuses[0] != 0
            tasks = []
            journal, log = self._context.journal(), os.fsdecode(self._dir.log.read_bytes())
            _require(NEEDS_BACKEND not in statuses, f"a step cannot run alone:\n{log}")
            _require_no_new_inputs(journal, record, self._graph)
            _require(not scan_differs, "a cimport, include or `# distutils:` line has changed")
            if any(statuses):
                self._require_whole_environment()
                failure = self._context.failure(log)
                _require(not failure.may_lack_a_file, f"a step lacks a file:\n{log}")
                _require(not failure.may_be_due_to_hooks, f"a step crashed:\n{log}")
                failed_on = cache_key(self._snapshot.digests)
                replace(graph, dirty=self._edited, failed_on=failed_on).save(self._dir.graph)
                raise failure
            self._update_graph(wave, journal)

    def _update_graph(self, wave: list[int], journal: Journal) -> None:
        """Record what these actions read now, if they are the same in all else."""
        stored = stored_steps(journal, self._dir.steps, skip=len(self._steps))
        self._steps += stored
        steps = {step.key: step for step in stored if step.kind != PRECOMPILE}
        commands = {_identity(c.line): c for c in journal.commands if c.line}
        for index in wave:
            was = self._graph.actions[index]
            assert was.task
            if was.kind == COPY:
                continue
            if was.kind == COMMAND:
                command = commands.get(_identity(CommandLine(*was.task[1])))
                now = command and Action.of_command(command)
            else:
                step = steps.get(was.task[-1])
                now = step and Action.of_step(step, self._dir.own_prefixes)
            if not now:
                raise NeedsBackendError(f"{was.name} can no longer run alone")
            self._require_same(was, now)
            # What it no longer reads still counts, as this patch may yet fail and be undone.
            gone = dict.fromkeys(was.reads, "")
            self._graph.actions[index] = was._replace(reads={**gone, **now.reads})

    def _require_same(self, was: Action, now: Action) -> None:
        graph = self._graph
        differing = was.writes.keys() ^ now.writes.keys()
        same = all(map(os.path.isdir, differing)) and now.outcome == was.outcome
        _require(same, f"{was.name} now makes other files, or uses another part of CUDA")
        same = all(was.looks.get(path, found) == found for path, found in now.looks.items())
        _require(same, f"{was.name} finds other files than it did")
        # Any other file may have been missing or different when the backend ran it.
        are_as_copied = all(
            path in self._sources
            and path not in graph.written
            and not graph.is_used_by_backend(path)
            for path in now.files_found() - was.files_found()
        )
        _require(are_as_copied, f"{was.name} now reads a file that the build makes")

    def _changed_members(self) -> list[Any]:
        """How to pack each."""
        actions, members = self._graph.actions, []
        for index in self._reach.packs:
            ((path, was),) = actions[index].reads.items()
            if (now := file_digest(path)) != was:
                members.append(actions[index].task)
                actions[index] = actions[index]._replace(reads={path: now})
        return members

    @contextmanager
    def _running(self, worker: Worker, tasks: list[Task]) -> Iterator[list[int]]:
        try:
            with worker.running(self._settings, self._dir.log, tasks) as statuses:
                yield statuses
        finally:
            self._dir.log.write_bytes(mask_bytes(self._dir.log.read_bytes()))


def _make_way_for(action: Action) -> None:
    """Remove what it made the last time, and bring back the folders that the backend removed."""
    made = {path for path, was_there in action.writes.items() if not was_there}
    for path in sorted(made, reverse=True):
        with suppress(OSError):  # as for a folder that others have written to
            (os.rmdir if os.path.isdir(path) else os.remove)(path)
    found = {path for path, kind in action.looks.items() if kind == FOLDER}
    for folder in (found | set(map(os.path.dirname, action.writes))) - made:
        with suppress(OSError):  # the action will fail too
            os.makedirs(folder, exist_ok=True)


def _require_no_new_inputs(journal: Journal, record: BuildRecord, graph: BuildGraph) -> None:
    _require(not (journal.why_uncacheable or journal.unobservable), "a step is not observed whole")
    # An editable install's module in the checkout is not missed: the build makes its own.
    has_read_more = any(report.read for report in journal.mirror_reports)
    _require(
        not (has_read_more or missed_files(journal, graph.written)), "a step needs another file"
    )
    _require(not any(seen.git_commands for seen in journal.observations), "a step asks git")
    same = journal.tools_used().releases.items() <= record.tools_used.releases.items()
    _require(same, "a step uses another part of CUDA")


def _identity(line: CommandLine) -> str:
    return serialize([line.cwd, line.argv])


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise NeedsBackendError(otherwise)
