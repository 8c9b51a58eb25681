"""What wheelweld and a worker say to each other, one line of JSON at a time."""

from __future__ import annotations

from typing import Any

# The requests. The first is answered with the exit status of each of its tasks.
RUN, WARM = "run", "warm"

Task = tuple[Any, ...]  # its kind, and the arguments of the function that does it
HOOK, STEP, COMMAND, SCAN, PACK = "hook", "step", "command", "scan", "pack"

NEEDS_BACKEND = 111  # the exit status of a task that is not safe to do alone
