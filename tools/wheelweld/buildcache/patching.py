"""Carrying an edit into the cached wheel with no backend, where that is all that one would do."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from merge_wheels._editing import replace_members
from wheelweld.buildcache.build_graph import BuildGraph, GraphStep
from wheelweld.buildcache.build_record import BuildKey, BuildRecord
from wheelweld.buildcache.context import CachedContext
from wheelweld.buildcache.step_store import stored_steps
from wheelweld.buildcache.workers import Worker
from wheelweld.buildhooks.compiler.step import PRECOMPILE
from wheelweld.buildhooks.journal import SCANNED
from wheelweld.buildhooks.store.inputs import file_digest
from wheelweld.buildhooks.worker_protocol import NEEDS_BACKEND, PACK, SCAN, STEP, Task
from wheelweld.building.journal import Journal
from wheelweld.files import sha256
from wheelweld.memos import cache_key
from wheelweld.secrets import mask_bytes
from wheelweld.sources.snapshot import Snapshot
from wheelweld.wheels import merger_errors

_MORE_HAS_CHANGED = "more has changed than the text of source files"


class NeedsBackendError(Exception):
    """Completes "the backend runs, as ...": the build graph cannot account for the change."""


def patch(
    context: CachedContext, record: BuildRecord, key: BuildKey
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
    return _Patch(context, snapshot, graph, edited).apply(record, key)


class _Patch:
    def __init__(
        self, context: CachedContext, snapshot: Snapshot, graph: BuildGraph, edited: list[str]
    ) -> None:
        self._context, self._dir, self._graph = context, context.build_dir, graph
        self._snapshot = snapshot
        self._sources = self._snapshot.files_in(self._dir.source)
        package = self._snapshot.package_in(self._dir.source)
        self._edited = sorted({*graph.dirty, *(os.path.normpath(package / n) for n in edited)})
        self._waves = graph.waves(self._edited)
        self._steps = [graph.steps[index] for wave in self._waves for index in wave]
        self._changed = {*self._edited, *(path for step in self._steps for path in step.writes)}

    def apply(self, record: BuildRecord, key: BuildKey) -> tuple[BuildRecord, Counter[str]]:
        build_dir, graph = self._dir, self._graph
        for path in sorted(self._changed):
            name = os.path.relpath(path, self._snapshot.package_in(build_dir.source))
            _require(
                not graph.is_used_by_backend(path),
                f"it does more with {name} than compile or pack it",
            )
        _require(self._finds_what_it_left(), "a file of the last build is gone or damaged")
        _require(not self._context.cached_environment.why_stale(), "its environment is damaged")
        with self._context.worker() as worker:
            if any(step.kind == "cython" for step in self._steps):
                worker.warm(["Cython"], [], [])  # during the slowest of the checks
            hidden = self._context.hidden
            changed = record.observed.why_changed(self._snapshot, hidden, but_edits=True)
            _require(not (changed or record.is_damaged()), _MORE_HAS_CHANGED)
            self._edit_copy()
            self._redo_steps(worker)
            packed = self._pack(worker)

        journal = self._context.journal()
        observed = record.observed.after_edit(self._snapshot)
        observed = observed.followed_by(self._context.observed(journal), self._snapshot)
        build_dir.record.unlink()
        with merger_errors():
            wheel = replace_members(Path(record.artifact), packed)
        replace(graph, dirty=[]).save(build_dir.graph)
        patched = replace(
            record, key=key, observed=observed, artifact=str(wheel), digest=sha256(wheel)
        )
        return patched, journal.steps_run()

    def _finds_what_it_left(self) -> bool:
        """The backend may have removed a step's other inputs when it was done."""
        if not all(map(os.path.isfile, self._changed)):
            return False
        for path, digest in {item for step in self._steps for item in step.reads.items()}:
            is_there = file_digest(path) == digest if digest else os.path.exists(path)
            if not (is_there or path in self._changed):
                return False
        return self._copy_is_whole()

    def _copy_is_whole(self) -> bool:
        """An edit may have a step read any file of the copy."""
        last_patched = self._dir.graph.stat().st_mtime_ns
        for path in self._sources.keys() - self._changed:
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
        # First, so that the next patch knows what a failed or killed one has done to the copy.
        self._graph.dirty, self._graph.failed_on = self._edited, ""
        self._graph.save(self._dir.graph)
        for path in self._edited:
            name = self._sources[path]
            is_written = self._snapshot.files[name].write(self._snapshot.original(name), Path(path))
            _require(is_written, f"{name} has changed again")

    def _redo_steps(self, worker: Worker) -> None:
        graph = self._graph
        scans = {path: graph.scans[path] for path in self._changed & graph.scans.keys()}
        _require(scans.keys() <= set(self._edited), "Cython reads a file that a step makes")
        # The scan runs beside the first wave, or alone if the edit reaches no step.
        tasks: list[Task] = [(SCAN, [*scans])] if scans else []
        for wave in self._waves or [[]]:
            steps = [graph.steps[index] for index in wave]
            tasks += [(STEP, step.kind, step.invocation, step.key) for step in steps]
            statuses, tasks = self._run(worker, tasks), []
            journal, log = self._context.journal(), os.fsdecode(self._dir.log.read_bytes())
            _require(NEEDS_BACKEND not in statuses, f"a step cannot run alone:\n{log}")
            _require(
                not (journal.why_uncacheable or journal.unobservable),
                "a step is not observed whole",
            )
            reports = journal.mirror_reports
            _require(not any(r.read or r.held_back for r in reports), "a step needs another file")
            same = dict(journal.entries[SCANNED]) == scans
            _require(same, "a cimport, include or `# distutils:` line has changed")
            if any(statuses):
                failure = self._context.failure(log)
                _require(not failure.may_lack_a_file, f"a step lacks a file:\n{log}")
                _require(not failure.may_be_due_to_hooks, f"a step crashed:\n{log}")
                replace(graph, failed_on=cache_key(self._snapshot.digests)).save(self._dir.graph)
                raise failure
            self._update_graph(wave, journal)

    def _update_graph(self, wave: list[int], journal: Journal) -> None:
        """Record what these steps read now, if they are the same in all else."""
        stored = stored_steps(journal, self._dir.steps)
        by_key = {step.key: step for step in stored if step.kind != PRECOMPILE}
        for index in wave:
            was = self._graph.steps[index]
            _require(was.key in by_key, "a step can no longer be cached")
            now = GraphStep.of(by_key[was.key], self._dir.own_prefixes)
            same = (now.writes, now.outcome) == (was.writes, was.outcome)
            _require(same, "a step now makes other files, or uses another part of CUDA")
            new = now.reads.keys() - was.reads.keys()
            _require(self._are_as_copied(new), "a step now reads a file that the build makes")
            # What it no longer reads still counts, as this patch may yet fail and be undone.
            gone = dict.fromkeys(was.reads, "")
            self._graph.steps[index] = was._replace(reads=gone | now.reads)

    def _are_as_copied(self, paths: Iterable[str]) -> bool:
        """Any other file may have been missing or different when the backend ran the step."""
        return all(
            path in self._sources and not self._graph.is_used_by_backend(path) for path in paths
        )

    def _pack(self, worker: Worker) -> Path:
        """A zip of the members that have changed."""
        packed, members = self._dir.scratch / "members.zip", self._graph.members
        changed = [(path, *m) for path in sorted(self._changed) for m in members.get(path, ())]
        _require(self._run(worker, [(PACK, str(packed), changed)]) == [0], "packing failed")
        return packed

    def _run(self, worker: Worker, tasks: list[Task]) -> list[int]:
        statuses = worker.run(self._context.settings(), self._dir.log, tasks)
        self._dir.log.write_bytes(mask_bytes(self._dir.log.read_bytes()))
        return statuses


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise NeedsBackendError(otherwise)
