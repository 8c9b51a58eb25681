"""A script that enters a kept environment, with the variables that the job's tests had."""

import os
import shlex
from pathlib import Path

from wheelweld.files import write_text
from wheelweld.testing.testbed import Testbed


def write_entrance(testbed: Testbed) -> Path:
    """It runs its arguments as a command, or else a shell."""
    variables = testbed.variables()
    # Only what the job changed: the rest of this process's environment may hold secrets.
    changed = {name: value for name, value in variables.items() if os.environ.get(name) != value}
    changed |= {name: value for name, value in testbed.settings.items() if value is not None}
    unset = [
        name for name in (*testbed.settings, "PYTHONPATH", "PYTHONHOME") if name not in variables
    ]
    if os.name == "nt":
        script = testbed.path / "enter.cmd"
        lines = ["@echo off", "setlocal", *(f'set "{name}="' for name in unset)]
        lines += [f'set "{name}={value.replace("%", "%%")}"' for name, value in changed.items()]
        lines.append('if "%~1"=="" (cmd) else (%*)')
    else:
        script = testbed.path / "enter"
        settings = [f"-u {name}" for name in unset]
        settings += [shlex.quote(f"{name}={value}") for name, value in changed.items()]
        lines = ["#!/bin/sh", '[ $# -gt 0 ] || set -- "${SHELL:-sh}"']
        lines.append(" \\\n  ".join(["exec env", *settings, '"$@"']))
    write_text(script, os.linesep.join([*lines, ""]))
    script.chmod(0o755)
    return script
