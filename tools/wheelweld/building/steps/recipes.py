"""What it takes to run a step again, with no back end around it."""

from __future__ import annotations

from typing import NamedTuple


class Recipe(NamedTuple):
    cwd: str
    words: list[str]  # a compiler's command; or Cython's source file and the module's name
    variables: dict[str, str]  # those that steer the tool
    cython: str = ""  # its settings, as `cython_state.pack` gives them


class CannotRedoError(Exception):
    """Here the step would not be the one that the back end ran."""
