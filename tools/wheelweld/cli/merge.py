"""`wheelweld merge`: the merger as `python -m merge_wheels` runs it, and a report on the size."""

import argparse
from pathlib import Path

from merge_wheels import _cli
from merge_wheels._cli import configure

__all__ = ["configure", "run"]

_PYPI_LIMIT = 100 * 2**20


def run(args: argparse.Namespace) -> int:
    return _cli.run(args, _size_notes)


def _size_notes(wheel: Path) -> list[str]:
    if wheel.stat().st_size <= _PYPI_LIMIT:  # which spares the import of the report's readers
        return []
    from wheelweld.checking.size import size_notes
    from wheelweld.config.settings import Settings

    return size_notes(wheel, Settings())
