"""A failed call of a compiler: which it was, how to repeat it, and the Cython line behind it."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from wheelweld.building.steps.commands import Command
from wheelweld.building.steps.recipes import Recipe

# Cython quotes the source above the code for each line, and marks that line.
_QUOTATION = re.compile(r"""/\* "(.+)":(\d+)\n(?: \*.*\n)*? \* (.*?) +# <{14}$""", re.M)


def call_behind(error: str, output: str, failed: Sequence[Recipe]) -> Recipe | None:
    """Several may have failed side by side. None did, if `error` is not a compiler's."""

    def distance(call: Recipe) -> int:
        inputs = Command.parse(call.words).inputs
        places = (_lead_up(error, output).rfind(f"{path}:") for path in inputs)
        return max(places, default=-1)

    is_compilers = re.search(r"error( #\S+)?:|undefined reference|\bld\b", error)
    return max(reversed(failed), key=distance) if failed and is_compilers else None


def as_typed(call: Recipe) -> str:
    """For a shell. It leaves out the variables that are the user's own."""
    changed = {k: v for k, v in call.variables.items() if os.environ.get(k) != v and k != "PATH"}
    settings = [f"{name}={shlex.quote(value)}" for name, value in sorted(changed.items())]
    return f"(cd {shlex.quote(call.cwd)} && {' '.join([*settings, shlex.join(call.words)])})"


def cython_origin(error: str, output: str, call: Recipe) -> str:
    """The line that the faulty code was generated from, as a compiler would name it."""
    for source in Command.parse(call.words).sources:
        at = rf"{re.escape(source)}[:(](\d+)"
        # An error in a template or macro names the generated file before or after itself.
        numbers = re.findall(at, error)[:1] or re.findall(at, _lead_up(error, output))[-1:]
        file = Path(call.cwd, source)
        if numbers and file.is_file():
            lines = file.read_text(encoding="utf-8", errors="replace").split("\n")
            for name, line, text in _QUOTATION.findall("\n".join(lines[: int(numbers[0])]))[-1:]:
                return f"{_find(name, file)}:{line}: in the code that Cython made of:\n  {text}"
    return ""


def _lead_up(error: str, output: str) -> str:
    """All that was printed until the error's end."""
    return output.partition(error.partition("\n")[0])[0] + error


def _find(name: str, generated: Path) -> str:
    """Cython names a file from the top of its package, wherever that is."""
    found = (folder / inner / name for folder in generated.parents for inner in ("", "src"))
    return str(next(filter(Path.is_file, found), name))
