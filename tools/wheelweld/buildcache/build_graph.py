"""How a run of the backend got from each file of its copy to the members of the wheel."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld import memos
from wheelweld.buildcache.build_dir import CachedBuildDir
from wheelweld.buildcache.step_store import StoredStep
from wheelweld.buildhooks import journal as entry
from wheelweld.buildhooks import worker_protocol
from wheelweld.buildhooks.compiler.step import PRECOMPILE
from wheelweld.buildhooks.observation import FOLDER, MISSING, kind_in, signature
from wheelweld.buildhooks.store.inputs import file_digest
from wheelweld.buildhooks.syscalls import CHANGE, COMPARE_DATE, LOOK, READ
from wheelweld.building.journal import Journal, LoggedCommand
from wheelweld.wheels import member_digests

COMMAND, COPY, PACK = "command", "copy", "pack"  # the kinds of action beside those of steps

_IS_THERE, _UNKNOWN = "", "unknown"
# How an action found a file: its digest, its signature, or one of those two.
State = str | list[int]


class Action(NamedTuple):
    """Something that made files from files. All paths but those of `writes` are the build's own."""

    kind: str
    task: list[Any] | None  # how to do it again; None if it cannot be done alone
    reads: dict[str, State]
    writes: dict[str, bool]  # with whether each was there before
    outcome: str = ""  # a digest of all else that the backend or a guard learned from a step
    looks: Mapping[str, str] = {}  # what a command found where it only looked, or listed

    @classmethod
    def of_step(cls, step: StoredStep, own: tuple[str, ...]) -> "Action":
        manifest = step.manifest
        looks = manifest.inputs.looks
        found = {path: _IS_THERE for path, kind in looks.items() if kind in ("file", "program")}
        met = found | {path: state.digest for path, state in manifest.inputs.files.items()}
        # Links are followed, as the backend may have reached one file by two names.
        real = {os.path.realpath(p): state for p, state in met.items() if p.startswith(own)}
        outcome = manifest.result.get("fields"), manifest.compiler, manifest.releases
        return cls(
            step.kind,
            [worker_protocol.STEP, step.kind, step.invocation, step.key],
            {path: state for path, state in real.items() if path.startswith(own)},
            dict.fromkeys(map(os.path.realpath, manifest.outputs), True),
            memos.cache_key(outcome),
        )

    @classmethod
    def of_command(cls, command: LoggedCommand) -> "Action":
        seen = command.seen
        reads: dict[str, State] = {}
        for path, uses in seen.used_by_backend.items():
            if LOOK in uses and seen.written.get(path, True):
                reads[path] = seen.looked.get(path, _UNKNOWN).partition("\0")[2]
        # What a file held may have been kept, or may have decided whether to write it.
        reads |= {path: _UNKNOWN for path, was_there in seen.written.items() if was_there}
        reads |= seen.read
        looks = {path: kind_in(was) for path, was in seen.looked.items()}
        looks |= {f"{path}/": memos.cache_key(names) for path, names in seen.listed.items()}
        for path in [path for path, kind in looks.items() if kind == FOLDER]:
            reads.pop(path, None)
        return cls(
            COMMAND,
            [worker_protocol.COMMAND, command.line] if command.line else None,
            reads,
            seen.written,
            looks={p: was for p, was in looks.items() if p.rstrip("/") not in seen.written},
        )

    @property
    def name(self) -> str:
        """For a message."""
        if self.kind == COMMAND and self.task:
            return os.path.basename(entry.CommandLine(*self.task[1]).argv[0])
        return "a program" if self.kind == COMMAND else f"a {self.kind} step"

    def finds_as_before(self, path: str) -> bool:
        """Whether a file that it read is still the one that it found."""
        try:
            status, state = os.stat(path), self.reads[path]
        except OSError:
            return False
        if isinstance(state, list):
            return signature(status) == state
        return state in (_IS_THERE, f"{status.st_size} {status.st_mtime_ns}") or (
            state == file_digest(path)
        )

    def files_found(self) -> set[str]:
        looked = (path for path, kind in self.looks.items() if kind not in (MISSING, FOLDER))
        return {*self.reads, *(path for path in looked if not path.endswith("/"))}


class Reach(NamedTuple):
    """What follows from an edit."""

    waves: list[list[int]]  # the indexes of the actions to do again. Each wave waits for the last
    packs: list[int]
    changed: set[str]
    untouched: list[tuple[int, str]]  # what those actions read besides, which must be as it was
    overwritten: set[str]  # changed files that another action writes, or that are packed too soon


@dataclass
class BuildGraph:
    actions: list[Action]  # in the order in which they ended
    scans: dict[str, list[Any]]  # for each file, what Cython found in it, as the journal has it
    used_by_backend: list[str]  # files and folders whose contents may have swayed the backend
    pxds: list[Any]  # the installed ones that Cython parsed, each with an invocation that did
    dirty: list[str] = field(default_factory=list)  # changed by a patch in which a step failed
    failed_on: str = ""  # a digest of that patch's sources

    @classmethod
    def of(
        cls, journal: Journal, stored: list[StoredStep], build_dir: CachedBuildDir, wheel: Path
    ) -> "BuildGraph | None":
        """None unless the wheel was packed file by file. `journal` is of the hook that built it."""
        was_read_back = any(
            path.endswith(".whl") and {READ, CHANGE} & {*how}
            for path, how in journal.uses().items()
        )
        if was_read_back or wheel.suffix != ".whl":
            return None
        actions = list(_actions(journal, stored, build_dir.own_prefixes, member_digests(wheel)))
        packed = Counter(path for action in actions if action.kind == PACK for path in action.reads)
        if not packed:
            return None
        # Packing explains one `open` for each member.
        used_by_backend = [
            path
            for path, uses in journal.uses(with_commands=False).items()
            if f"{path}/".startswith(build_dir.own_prefixes)
            and [use for use in uses if use != COMPARE_DATE] != [READ] * packed[path]
        ]
        pxds = {tuple(p): s.invocation for s in stored for p in s.manifest.result.get("pxds", ())}
        scans = dict(journal.entries[entry.SCANNED])
        return cls(actions, scans, used_by_backend, [*pxds.items()])

    @classmethod
    def load(cls, file: Path) -> "BuildGraph | None":
        def decode(fields: dict[str, Any]) -> BuildGraph:
            fields["actions"] = [Action(*action) for action in fields["actions"]]
            return cls(**fields)

        return memos.load(file, decode)

    def save(self, file: Path) -> None:
        memos.save(file, {name: getattr(self, name) for name in self.__dataclass_fields__})

    def is_used_by_backend(self, path: str) -> bool:
        while path not in self._used_by_backend:
            if path == (path := os.path.dirname(path)):
                return False
        return True

    @cached_property
    def _used_by_backend(self) -> set[str]:
        return set(self.used_by_backend)

    @cached_property
    def written(self) -> set[str]:
        return {path for action in self.actions for path in action.writes}

    def reach(self, edited: Iterable[str]) -> Reach:
        reach = Reach([], [], {*edited}, [], self.written.intersection(edited))
        written_in = dict.fromkeys(reach.changed, -1)  # the last wave that does so
        read_in: dict[str, int] = {}
        packed: set[str] = set()
        last_cythonized = -1  # an edited C file may now include a header that Cython writes
        for index, action in enumerate(self.actions):
            if reach.changed.isdisjoint(action.reads):
                reach.overwritten.update(reach.changed.intersection(action.writes))
                continue
            if action.kind == PACK:
                reach.packs.append(index)
                packed.update(action.reads)
                continue
            reach.untouched.extend((index, p) for p in action.reads if p not in reach.changed)
            reach.overwritten.update(packed.intersection(action.writes))
            waits_for = [written_in.get(path, -1) for path in (*action.reads, *action.writes)]
            waits_for += [read_in.get(path, -1) for path in action.writes]
            if action.kind == "cython":
                wave = max(waits_for) + 1
                last_cythonized = max(last_cythonized, wave)
            else:
                wave = max(*waits_for, last_cythonized) + 1
            if wave == len(reach.waves):
                reach.waves.append([])
            reach.waves[wave].append(index)
            written_in |= dict.fromkeys(action.writes, wave)
            read_in |= {path: max(wave, read_in.get(path, -1)) for path in action.reads}
            reach.changed.update(action.writes)
        return reach


def _actions(
    journal: Journal, stored: list[StoredStep], own: tuple[str, ...], members: Mapping[str, str]
) -> Iterator[Action]:
    steps, commands = iter(stored), {command.number: command for command in journal.commands}
    last_copy = None
    for kind, *fields in journal.lines:
        if kind == entry.STEP and fields[-1]:
            if (step := next(steps)).kind != PRECOMPILE:
                yield Action.of_step(step, own)
        elif kind == entry.COMMAND and fields[0] in commands:
            yield Action.of_command(commands[fields[0]])
        elif kind == entry.COPIED and fields != last_copy:  # setuptools' own may call shutil's
            yield Action(COPY, fields, {fields[0]: _UNKNOWN}, {fields[1]: True})
        elif kind == entry.PACKED:
            path, digest, name, *compression = fields
            if members.get(name) == digest:
                yield Action(PACK, [path, name, *compression], {path: digest}, {})
        last_copy = fields if kind == entry.COPIED else None
