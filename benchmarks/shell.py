"""What `wheelweld shell` adds to a command when nothing has changed, on weldgpu-core.

Run `python benchmarks/shell.py`. The exit status is 1 if the target is missed.
"""

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

RUNS = 7
MOST_SECONDS_ADDED = 1.0
ROOT = Path(__file__).parents[1]
SHELL = [sys.executable, "-m", "wheelweld", "shell", "13", "core", "--dev", "--"]
IMPORT = ["-c", "import sys, weldgpu.core; print(sys.executable)"]


def cpu_seconds(command: Sequence[str]) -> float:
    before = os.times()
    subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])  # the children's, in user and system mode


def main() -> int:
    python = subprocess.check_output([*SHELL, "python", *IMPORT], cwd=ROOT, text=True).strip()
    # The best that a user could do is to run that environment's Python, and check nothing.
    direct, through = (
        statistics.median(cpu_seconds(command) for _ in range(RUNS))
        for command in ([python, *IMPORT], [*SHELL, "python", *IMPORT])
    )
    met = through - direct < MOST_SECONDS_ADDED
    print(f"{direct:.2f} CPU s  the environment's own Python")
    print(f"{through:.2f} CPU s  {through / direct:.1f}x  through wheelweld shell")
    print(f"target (under {MOST_SECONDS_ADDED:.0f} s added): {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
