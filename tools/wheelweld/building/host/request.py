"""A request, with the interpreter and compiler of this machine that serve it."""

from dataclasses import dataclass

from wheelweld.building.builder import Request
from wheelweld.building.host.compiler import Compiler
from wheelweld.environments.pythons import Python


@dataclass(frozen=True)
class HostRequest(Request):
    python: Python
    compiler: Compiler | None  # None where nothing is to be compiled
