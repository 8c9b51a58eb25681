#!/usr/bin/env python3
"""A compiler that notes in the file $CALLS when each compilation starts and ends.

It is in Python, so that it also shows that a wrapper does not wait for a job of its own.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

calls = Path(os.environ["CALLS"])


def note(change):
    with calls.open("a") as file:
        print(change, file=file)


if "-c" in sys.argv:
    note(+1)
    deadline = time.monotonic() + float(os.environ["WAIT_FOR_THE_OTHER"])
    while calls.read_text().count("1") < 2 and time.monotonic() < deadline:
        time.sleep(0.1)
    note(-1)
subprocess.check_call(["cc", *sys.argv[1:]])
