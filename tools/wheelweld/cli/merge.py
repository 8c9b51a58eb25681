"""`wheelweld merge`: the merger alone, as `python -m merge_wheels` runs it."""

from merge_wheels._cli import configure, run

__all__ = ["configure", "run"]
