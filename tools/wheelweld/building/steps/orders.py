"""What wheelweld and a worker say to each other, one line of JSON at a time."""

from __future__ import annotations

from typing import Any

Task = tuple[Any, ...]  # its kind, and the arguments of the function that does it

# The orders. The first is answered with the status of each of its tasks.
RUN, WARM = "run", "warm"
# The kinds of task.
HOOK, STEP, SCAN, PACK = "hook", "step", "scan", "pack"

CANNOT = 111  # the status of a task that is not safe to do without the back end
