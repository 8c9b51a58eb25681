"""Which of a build's programs used each of its own files, so that an edit can run one again alone.

A *command* is a program, with all that it starts, among which there is no step: `ar`, `strip`, a
generator, `cmake --install`. Any other program, such as ninja, counts as part of the build backend.
"""

from __future__ import annotations

import os
import re
from itertools import count

from .. import journal, settings
from ..journal import CommandLine
from ..observation import MISSING, Observation, record
from ..syscalls import COMPARE_DATE, LOOK, READ

_CMAKE_SCRIPT = re.compile(r"(?!.*/site-packages/).*(/CMakeLists\.txt|\.cmake)$")
_CMAKE_ASKS_SIZE_OR_DATE = re.compile(rb"IS_NEWER_THAN|(?i:file)\s*\(\s*(SIZE|TIMESTAMP)")

_numbers = count()


class Process:
    """From its `exec` to its end, with its threads, and its forks until they have their own."""

    def __init__(self, pid: int, parent: Process | None) -> None:
        self.pid, self.parent, self.number = pid, parent, next(_numbers)
        self.is_over = False
        self._root: Process = parent._root if parent else self
        self._may_be_command = parent is not None
        self._children = 0  # those that are still running
        self._own_uses: dict[str, list[str]] = {}  # those that no hook explained
        self._seen = Observation.empty()  # with what its children saw
        self._noted: set[tuple[str, str]] = set()
        self._asks_size_or_date = False
        self._variables = _variables_of(pid)
        self._streams = _streams_of(pid)
        self._line = self._command_line() if parent else None
        if parent:
            parent._children += 1

    def runs_a_step(self) -> None:
        process: Process | None = self
        while process and process._may_be_command:
            process._may_be_command, process = False, process.parent

    def note(self, path: str, use: str) -> None:
        if self._may_be_command and (path, use) not in self._noted:
            self._noted.add((path, use))
            record(self._seen, path, use)

    def note_unexplained(self, path: str, use: str, program: str) -> None:
        """Each open counts, since a hook explains one at a time."""
        if program == "ninja" and (use == LOOK or (use == READ and path.endswith(".d"))):
            return  # in a new build folder it makes everything. A depfile is for its next run
        if program == "cmake" and use == READ and _CMAKE_SCRIPT.match(path):
            with open(path, "rb") as stream:
                self._asks_size_or_date |= bool(_CMAKE_ASKS_SIZE_OR_DATE.search(stream.read()))
        if program == "cmake" and use == LOOK and not self._asks_size_or_date:
            return
        if program in ("make", "gmake") and use == LOOK:
            use = COMPARE_DATE
        uses = self._own_uses.setdefault(path, [])
        if use == READ or use not in uses:
            uses.append(use)

    def end(self, status: int | None, journal_file: str, backend: Observation) -> None:
        """`status` is None if the run ends first. `backend` gets the uses that are no command's."""
        self.is_over = True
        if self.parent:
            self.parent._children -= 1
        if status is None or self._children:
            self.runs_a_step()  # it has left something running, and cannot be done again either
        if not self._may_be_command:
            _add_uses(backend.used_by_backend, self._own_uses)
            return
        assert self.parent
        seen = self._seen
        _add_uses(seen.used_by_backend, self._own_uses)
        for path in [p for p, was in seen.written.items() if not (was or os.path.lexists(p))]:
            del seen.written[path]  # a temporary file
            seen.used_by_backend.pop(path, None)
        if seen.read or seen.written or seen.used_by_backend:
            line = self._line if status == 0 and seen.written else None
            entry = self.number, self.parent.number, line, seen
            journal.append(journal_file, journal.COMMAND, *entry)
        self.parent._add_child(seen)

    def _add_child(self, child: Observation) -> None:
        if not self._may_be_command:
            return
        seen = self._seen
        for name in ("read", "looked", "listed"):
            ours, theirs = getattr(seen, name), getattr(child, name)
            for path in theirs.keys() - seen.written.keys() - ours.keys():
                ours[path] = theirs[path]
        for path, was_there in child.written.items():
            was_missing = seen.looked.get(path) == MISSING
            seen.written[path] = seen.written.get(path, not was_missing) and was_there
        _add_uses(seen.used_by_backend, child.used_by_backend)

    def _command_line(self) -> CommandLine | None:
        """None if it has another way than files to tell its parent something, or to be told."""
        streams, of_root = self._streams, self._root._streams
        if streams.keys() != {"0", "1", "2"} or streams["0"] not in (os.devnull, of_root.get("0")):
            return None
        prints_to_log = streams["1"] == of_root.get("1")
        # One pipe for both streams is how ninja collects what it is to show.
        is_shown = prints_to_log or streams["1"].startswith("pipe:")
        if not is_shown or streams["2"] != streams["1"]:
            return None
        ours, inherited = self._variables, self._root._variables
        changed = {n: ours.get(n) for n in {*ours, *inherited} if ours.get(n) != inherited.get(n)}
        if settings.VARIABLE in ours:
            changed.pop(settings.VARIABLE, None)
        return CommandLine(
            program=os.readlink(f"/proc/{self.pid}/exe"),
            cwd=os.readlink(f"/proc/{self.pid}/cwd"),
            argv=argv_of(self.pid),
            variables=dict(sorted(changed.items())),
            prints_to_log=prints_to_log,
        )


def argv_of(pid: int) -> list[str]:
    return _strings_in(f"/proc/{pid}/cmdline")


def _variables_of(pid: int) -> dict[str, str]:
    parts = (line.partition("=") for line in _strings_in(f"/proc/{pid}/environ"))
    return {name: value for name, _, value in parts}


def _streams_of(pid: int) -> dict[str, str]:
    folder = f"/proc/{pid}/fd"
    return {name: os.readlink(f"{folder}/{name}") for name in os.listdir(folder)}


def _strings_in(file: str) -> list[str]:
    with open(file, "rb") as stream:
        return os.fsdecode(stream.read()).split("\0")[:-1]


def _add_uses(uses: dict[str, list[str]], more: dict[str, list[str]]) -> None:
    for path, theirs in more.items():
        uses.setdefault(path, []).extend(theirs)
