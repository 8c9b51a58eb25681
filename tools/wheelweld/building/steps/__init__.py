"""Watching a build back end, and caching each Cython, compiler and linker call that it makes.

Every build starts from a fresh copy of the source, so the back end itself has nothing to go stale
on. What makes it quick is that a step whose command and inputs are unchanged is replayed from
here. All else that the back end reads or runs goes into the journal, so that wheelweld knows
whether the wheel may be used again.

This package is copied into the build environment, where a .pth file calls `attach`. It may use
only the standard library, and must run on every Python from 3.9 on.
"""

import os
from functools import cache

PACKAGE = "_wheelweld_steps"  # its name in the build environment
HOOK = f"import {PACKAGE}; {PACKAGE}.attach()\n"  # the text of the .pth file
SETTINGS_VARIABLE = "_WHEELWELD_STEPS"


@cache  # pip's build environments read a .pth file twice
def attach() -> None:
    if SETTINGS_VARIABLE in os.environ:
        from . import budget, cython, handling, interception, parallel, tracing

        budget.mark_busy()
        cython.attach()
        handling.attach()
        interception.attach()
        parallel.attach()
        tracing.attach()
