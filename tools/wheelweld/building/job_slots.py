"""How many compilers may run at once, in all the builds of a command together."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from wheelweld.buildhooks.settings import JOB_VARIABLES
from wheelweld.config.project import Package
from wheelweld.console import Progress, format_size
from wheelweld.environments.resources import available_memory, usable_cores

_MEMORY_FOR_A_JOB = 2**30
_MEMORY_FOR_NVCC = 3 * 2**30


class JobSlots:
    """Each is a file that a step locks. A package with a lower limit has only the first of them."""

    def __init__(self, asked_for: int | None, folder: Path, progress: Progress) -> None:
        """`asked_for` is the value of `-j`, which is taken to fit in memory."""
        self._asked_for = asked_for
        self._folder = folder
        self._progress = progress
        self._memory = None if asked_for else available_memory()
        self._notes: set[str] = set()
        self._builds = 0  # those that are running
        self._changed = threading.Condition()

    def of(self, package: Package, *, has_kernels: bool) -> tuple[Path, ...]:
        count = self._asked_for or usable_cores()
        tables = (package.settings.of_every_variant, *package.settings.of_variant.values())
        for variables in (os.environ, *(table.environment for table in tables)):
            count = self._within_variables(count, variables)
        count = self._within_memory(count, _MEMORY_FOR_NVCC if has_kernels else _MEMORY_FOR_A_JOB)
        return tuple(self._folder / f"job-{number}" for number in range(count))

    @contextmanager
    def turn(self, slots: int) -> Iterator[None]:
        """Wait until fewer builds run than this one has slots, as not all work is in steps."""
        with self._changed:
            self._changed.wait_for(lambda: self._builds < slots)
            self._builds += 1
        try:
            yield
        finally:
            with self._changed:
                self._builds -= 1
                self._changed.notify_all()

    def _within_variables(self, count: int, variables: Mapping[str, str]) -> int:
        for name in JOB_VARIABLES:
            text = variables.get(name, "").strip()
            if text.isdecimal() and 0 < int(text) < count:
                count = int(text)
                if self._asked_for:
                    self._note(f"{name} is {count}, so no more jobs run at once, whatever -j says")
        return count

    def _within_memory(self, count: int, for_a_job: int) -> int:
        if self._memory is None or (fitting := max(self._memory // for_a_job, 1)) >= count:
            return count
        self._note(f"{format_size(self._memory)} of memory is free, so -j is {fitting}")
        return fitting

    def _note(self, message: str) -> None:
        with self._changed:
            if message not in self._notes:
                self._notes.add(message)
                self._progress.note(message)
