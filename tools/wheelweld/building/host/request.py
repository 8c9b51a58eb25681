"""A request, with the interpreter and compiler of this machine that serve it."""

from dataclasses import dataclass
from functools import cached_property

from wheelweld.building.builder import Request
from wheelweld.building.host.compiler import Compiler, find_launcher
from wheelweld.building.host.workers import Workers
from wheelweld.environments.pythons import Python

_WORTH_PRECOMPILING = 4  # modules


@dataclass(frozen=True)
class HostRequest(Request):
    python: Python
    compiler: Compiler | None  # None where nothing is to be compiled
    workers: Workers | None  # those that stay warm between builds

    @cached_property
    def precompiles(self) -> bool:
        """Whether Python.h is. ccache cannot keep such compiles, and yields only to --dev."""
        modules = sum(path.suffix == ".pyx" for path in self.snapshot.files)
        return modules >= _WORTH_PRECOMPILING and (self.dev or not find_launcher())
