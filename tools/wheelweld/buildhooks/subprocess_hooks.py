"""Catching the compilers that Python starts, which it may name by their full paths."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any

from . import settings, tracing
from .compiler import shims
from .compiler.command import is_compiler, without_launchers


def attach() -> None:
    if sys.platform == "win32":
        return
    check_call, start = subprocess.check_call, subprocess.Popen.__init__

    def check_call_here(command: Any, *arguments: Any, **options: Any) -> int:
        """How setuptools compiles. In this process, a cache hit need not hash each header again."""
        argv = _compiler_argv(command)
        if not argv or arguments or options.keys() - {"env"}:
            return check_call(command, *arguments, **options)
        with tracing.suspended():
            from .compiler.wrapper import call

            if status := call(argv, options.get("env")):
                raise subprocess.CalledProcessError(status, command)
        return 0

    def start_through_launcher(self: Any, args: Any, *arguments: Any, **options: Any) -> None:
        plain = not (arguments or options.get("shell") or options.get("executable"))
        if plain and (argv := _compiler_argv(args)) and _exists(argv[0], options):
            args = [*shims.launch_command(), *argv]
            if options.get("env") is not None:
                options["env"] = {**options["env"], **settings.current().as_variables()}
        start(self, args, *arguments, **options)

    subprocess.check_call = check_call_here  # type: ignore[assignment]
    subprocess.Popen.__init__ = start_through_launcher  # type: ignore[method-assign]


def _compiler_argv(command: Any) -> list[str]:
    if tracing.is_suspended() or not isinstance(command, (list, tuple)) or not command:
        return []
    argv = [os.fsdecode(argument) for argument in command]
    return argv if is_compiler(without_launchers(argv)[0]) else []


def _exists(program: str, options: dict[str, Any]) -> bool:
    """A script that looks for a compiler expects `FileNotFoundError` where there is none."""
    return tracing.which(program, options.get("cwd"), options.get("env")) is not None
