"""Carrying an edit into the kept wheel with no back end, where that is all that one would do."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from merge_wheels._replacing import replace_members
from wheelweld.building.cache.journal import Journal
from wheelweld.building.cache.plan import Plan, PlannedStep
from wheelweld.building.cache.receipt import Inputs, Receipt, digest_of
from wheelweld.building.host.context import BuildContext
from wheelweld.building.host.workers import Worker
from wheelweld.building.steps import notes, orders
from wheelweld.building.steps.compiling import PRECOMPILE
from wheelweld.building.steps.dependencies import file_digest
from wheelweld.files import sha256
from wheelweld.wheels import merger_errors

Made = tuple[Receipt, Counter[str]]  # with the number of steps of each kind that ran

_MORE_HAS_CHANGED = "more has changed than the text of source files"


class NeedsBackEndError(Exception):
    """Completes "the back end runs, as ...": the plan cannot account for the change."""


def patch(context: BuildContext, receipt: Receipt, inputs: Inputs) -> Made:
    slot = context.slot
    if receipt.unseen:
        raise NeedsBackEndError(f"the last build {receipt.unseen[0]}")
    if not (plan := Plan.read(slot.plan)):
        raise NeedsBackEndError("it was not seen how the last build packed its wheel")
    ignored = {notes.MODIFIED_FILES}.difference(plan.touched)
    edited = receipt.edited_files(inputs, ignored)
    _require(bool(edited), _MORE_HAS_CHANGED)
    _require(plan.failed_on != digest_of(inputs), "this source has failed without it")
    slot.journal.unlink(missing_ok=True)
    slot.log.write_bytes(b"")
    return _Patch(context, plan, edited).apply(receipt, inputs)


class _Patch:
    def __init__(self, context: BuildContext, plan: Plan, edited: list[str]) -> None:
        self._context, self._slot, self._plan = context, context.slot, plan
        self._snapshot = context.request.snapshot
        self._sources = self._snapshot.files_in(self._slot.source)
        package = self._snapshot.package_in(self._slot.source)
        self._edited = sorted({*plan.unsettled, *(os.path.normpath(package / n) for n in edited)})
        self._waves = plan.waves(self._edited)
        self._steps = [plan.steps[place] for wave in self._waves for place in wave]
        self._changed = {*self._edited, *(path for step in self._steps for path in step.writes)}

    def apply(self, receipt: Receipt, inputs: Inputs) -> Made:
        slot, plan, started = self._slot, self._plan, time.time_ns()
        for path in sorted(self._changed):
            name = os.path.relpath(path, slot.source)
            _require(not plan.is_touched(path), f"it does more with {name} than compile or pack it")
        _require(self._finds_what_it_left(), "a file of the last build is gone")
        _require(self._context.kept.is_whole(), "its environment is damaged")
        with self._context.worker() as worker:
            if any(step.kind == "cython" for step in self._steps):
                worker.warm(["Cython"], [], [])  # during the slowest of the checks
            _require(not receipt.why_spoilt(), _MORE_HAS_CHANGED)
            self._edit_copy()
            self._redo_steps(worker, inputs)
            members = [(p, *m) for p in sorted(self._changed) for m in plan.members.get(p, ())]
            packed = slot.scratch / "members.zip"
            _require(
                self._run(worker, [(orders.PACK, str(packed), members)]) == [0], "packing failed"
            )

        journal = Journal.read(slot.journal, slot.steps)
        outside = journal.outside(slot.own_folders, receipt.outside, started)
        slot.receipt.unlink()
        with merger_errors():
            wheel = replace_members(Path(receipt.artifact), packed)
        replace(plan, unsettled=[]).write(slot.plan)
        patched = replace(
            receipt, inputs=inputs, outside=outside, artifact=str(wheel), digest=sha256(wheel)
        )
        return patched, journal.really_run()

    def _edit_copy(self) -> None:
        # First, so that the next patch knows what a failed or killed one has done to the copy.
        self._plan.unsettled, self._plan.failed_on = self._edited, ""
        self._plan.write(self._slot.plan)
        for path in self._edited:
            self._snapshot.files[self._sources[path]].write(self._sources[path], Path(path))

    def _finds_what_it_left(self) -> bool:
        """The back end may have removed a step's other inputs when it was done."""
        reads = {item for step in self._steps for item in step.reads.items()}
        return all(map(os.path.isfile, self._changed)) and all(
            file_digest(path) == digest if digest else os.path.exists(path)
            for path, digest in reads
            if path not in self._changed
        )

    def _redo_steps(self, worker: Worker, inputs: Inputs) -> None:
        scans = {path: self._plan.scans[path] for path in self._changed & self._plan.scans.keys()}
        _require(scans.keys() <= set(self._edited), "Cython reads a file that a step makes")
        tasks: list[orders.Task] = [(orders.SCAN, [*scans])] if scans else []
        for wave in self._waves or [[]]:
            steps = [self._plan.steps[place] for place in wave]
            tasks += [(orders.STEP, step.kind, step.recipe, step.key) for step in steps]
            statuses, tasks = self._run(worker, tasks), []
            journal = Journal.read(self._slot.journal, self._slot.steps)
            log = os.fsdecode(self._slot.log.read_bytes())
            _require(orders.CANNOT not in statuses, f"a step cannot run alone:\n{log}")
            _require(not journal.unseen, "a step now reads more than it reports")
            same = dict(journal.entries[notes.SCANNED]) == scans
            _require(same, "a cimport, include or `# distutils:` line has changed")
            if any(statuses):
                replace(self._plan, failed_on=digest_of(inputs)).write(self._slot.plan)
                raise self._context.failure(log)
            self._take_over(wave, journal)

    def _take_over(self, wave: list[int], journal: Journal) -> None:
        """Put into the plan what these steps read now, if they are the same in all else."""
        noted = {step.key: step for step in journal.steps if step.kind != PRECOMPILE}
        for place in wave:
            was = self._plan.steps[place]
            now = PlannedStep.of(noted[was.key], self._slot.own_prefixes)
            same = (now.writes, now.outcome) == (was.writes, was.outcome)
            _require(same, "a step now makes other files, or uses another part of CUDA")
            new = now.reads.keys() - was.reads.keys()
            _require(self._are_as_copied(new), "a step now reads a file that the build makes")
            # What it no longer reads still counts, as this patch may yet fail and be undone.
            gone = dict.fromkeys(was.reads, "")
            self._plan.steps[place] = was._replace(reads=gone | now.reads)

    def _are_as_copied(self, paths: Iterable[str]) -> bool:
        """Any other file may have been missing or different when the back end ran the step."""
        return all(path in self._sources and not self._plan.is_touched(path) for path in paths)

    def _run(self, worker: Worker, tasks: list[orders.Task]) -> list[int]:
        return worker.run(self._context.step_settings(), self._slot.log, tasks)


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise NeedsBackEndError(otherwise)
