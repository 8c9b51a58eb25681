"""Step summaries and step outputs of GitHub Actions. Outside Actions these do nothing."""

import os
import re
from collections.abc import Iterable, Sequence

from wheelweld.secrets import mask

_MARKUP = re.compile(r"[\\`*_~\[\]<>|&#$]")


def step_summary(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Add a table to the page of the run. Every cell is shown as plain text."""
    lines = [_row(header), "|" + " --- |" * len(header), *map(_row, rows)]
    _append("GITHUB_STEP_SUMMARY", "\n".join([f"### {_plain(title)}", "", *lines, "", ""]))


def set_output(name: str, value: str) -> None:
    """Make `value` the running step's output `name`."""
    # No line of the value can match a random delimiter, so none can set another output.
    delimiter = os.urandom(16).hex()
    _append("GITHUB_OUTPUT", f"{name}<<{delimiter}\n{value}\n{delimiter}\n")


def _row(cells: Sequence[object]) -> str:
    return "| " + " | ".join(_plain(str(cell)) for cell in cells) + " |"


def _plain(text: str) -> str:
    return "<br>".join(_MARKUP.sub(r"\\\g<0>", line) for line in mask(text).splitlines())


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8", errors="backslashreplace", newline="\n") as stream:
            stream.write(text)
