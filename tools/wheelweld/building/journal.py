"""What a build's processes did, from the journal that the hooks wrote."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld.buildhooks import journal
from wheelweld.buildhooks.journal import CommandLine, Invocation
from wheelweld.buildhooks.mirror import Report
from wheelweld.buildhooks.observation import Observation
from wheelweld.buildhooks.syscalls import CHANGE
from wheelweld.building.builder import ToolsUsed

_COMPILES = re.compile(r"cc1\w*|f951|clang.*|rustc|cicc|nvc\S*|tcc")
_MAY_BE_OF_CUDA = re.compile(r"/nvcc$|/toolkits/.*/(include|lib|lib64)/")


class LoggedStep(NamedTuple):
    kind: str
    ran: bool  # False for a cache hit
    invocation: Invocation
    entry: str | None  # its folder in the step store


class LoggedCommand(NamedTuple):
    number: int
    parent: int
    line: CommandLine | None  # None if it cannot run alone
    seen: Observation  # of the build's own files, and of all that it wrote


@dataclass(frozen=True)
class Journal:
    lines: list[list[Any]] = field(default_factory=list)

    @classmethod
    def read(cls, file: Path) -> "Journal":
        if not file.exists():
            return cls()
        return cls([json.loads(line) for line in file.read_bytes().splitlines()])

    @cached_property
    def entries(self) -> dict[str, list[Any]]:
        """The fields of each line, by its kind."""
        entries = defaultdict(list)
        for kind, *fields in self.lines:
            entries[kind].append(tuple(fields))
        return entries

    @property
    def steps(self) -> list[LoggedStep]:
        return [
            LoggedStep(kind, ran, Invocation(*invocation), entry)
            for kind, ran, invocation, entry in self.entries[journal.STEP]
        ]

    @cached_property
    def commands(self) -> list[LoggedCommand]:
        """Less those that are part of another."""
        logged = self.entries[journal.COMMAND]
        numbers = {number for number, *_ in logged}
        return [
            LoggedCommand(number, parent, line and CommandLine(*line), Observation(*seen))
            for number, parent, line, seen in logged
            if parent not in numbers
        ]

    @property
    def failed(self) -> list[Invocation]:
        return [Invocation(*fields) for (fields,) in self.entries[journal.FAILED]]

    @property
    def killed(self) -> list[str]:
        """A line for each compiler or linker that was."""
        names = dict.fromkeys(name for (name,) in self.entries[journal.KILLED])
        return [f"{name} got SIGKILL" for name in names]

    @property
    def why_uncacheable(self) -> list[str]:
        return list(
            dict.fromkeys(why for seen in self.observations for why in seen.why_uncacheable)
        )

    @property
    def unobservable(self) -> list[str]:
        return [reason for (reason,) in self.entries[journal.UNOBSERVABLE]]

    @cached_property
    def observations(self) -> list[Observation]:
        """Of all that is in no cached step."""
        return [Observation(*fields) for (fields,) in self.entries[journal.OBSERVED]]

    @property
    def mirror_reports(self) -> list[Report]:
        return [Report(*fields) for (fields,) in self.entries[journal.MIRRORED]]

    @property
    def git_of_scm(self) -> list[list[str]]:
        return [argv for (argv,) in self.entries[journal.GIT_OF_SCM]]

    def uses(self, *, with_commands: bool = True) -> dict[str, list[str]]:
        """Those of the build's own files and folders that no step or hook explains."""
        uses = {path: [CHANGE] for (path,) in self.entries[journal.USED_BY_BACKEND]}
        commands = [command.seen for command in self.commands] if with_commands else []
        for seen in (*self.observations, *commands):
            for path, more in seen.used_by_backend.items():
                uses.setdefault(path, []).extend(more)
        return uses

    def unsupported_libraries(self) -> list[str]:
        """One line for Cython or setuptools, if the hooks could not be used in it."""
        changes: dict[str, str] = {}
        for library, version, name in self.entries[journal.UNSUPPORTED]:
            changes.setdefault(f"{library} {version}", name)
        return [
            f"{library} has changed {name}, so it ran the plain way, with no hooks, which is slower"
            for library, name in changes.items()
        ]

    def of_last_hook(self) -> "Journal":
        """What happened to the copy of the source that the wheel was built from."""
        marks = (place for place, line in enumerate(self.lines) if line[0] == journal.NEW_COPY)
        return Journal(self.lines[max(marks, default=0) :])

    def steps_run(self) -> Counter[str]:
        """How many steps of each kind were no cache hit."""
        return Counter(step.kind for step in self.steps if step.ran)

    def tools_used(self) -> ToolsUsed:
        compilers = {name for (name,) in self.entries[journal.COMPILER]}
        releases: dict[str, str] = {}
        for (found,) in self.entries[journal.RELEASES]:
            releases |= found
        looked_for, programs = set[str](), set[str]()
        for seen in self.observations:
            releases |= seen.releases
            looked_for.update(filter(_MAY_BE_OF_CUDA.search, [*seen.looked, *seen.read]))
            programs.update(seen.programs)
        ran_compiler = bool(compilers) or any(map(_COMPILES.fullmatch, programs))
        native = sorted({name for seen in self.observations for name in seen.native})
        used = ToolsUsed(sorted(compilers), releases, ran_compiler, sorted(looked_for), native)
        of_this_machine = dict.fromkeys(path for (path,) in self.entries[journal.OF_THIS_MACHINE])
        return used._replace(of_this_machine=list(of_this_machine))


def mark_new_copy(file: Path) -> None:
    with file.open("a", encoding="utf-8") as stream:
        print(json.dumps([journal.NEW_COPY]), file=stream)
