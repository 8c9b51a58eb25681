"""Catching the compilers that Python starts, which it may name by their full paths."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any

from . import settings, shims, tracing
from .commands import is_compiler, without_launchers


def attach() -> None:
    if sys.platform == "win32":
        return
    check_call, start = subprocess.check_call, subprocess.Popen.__init__

    def check_call_here(command: Any, *arguments: Any, **options: Any) -> int:
        """How setuptools compiles. In this process, a replay need not hash each header again."""
        words = _compiler_command(command)
        if not words or arguments or options.keys() - {"env"}:
            return check_call(command, *arguments, **options)
        with tracing.suspended():
            from .compiling import call

            if status := call(words, options.get("env")):
                raise subprocess.CalledProcessError(status, command)
        return 0

    def start_through_launcher(self: Any, args: Any, *arguments: Any, **options: Any) -> None:
        plain = not (arguments or options.get("shell") or options.get("executable"))
        if plain and (words := _compiler_command(args)) and _exists(words, options):
            args = [*shims.launch_command(), *words]
            if options.get("env") is not None:
                options["env"] = {**options["env"], **settings.current().as_variables()}
        start(self, args, *arguments, **options)

    subprocess.check_call = check_call_here  # type: ignore[assignment]
    subprocess.Popen.__init__ = start_through_launcher  # type: ignore[method-assign]


def _compiler_command(command: Any) -> list[str]:
    if tracing.is_suspended() or not isinstance(command, (list, tuple)) or not command:
        return []
    words = [os.fsdecode(word) for word in command]
    return words if is_compiler(without_launchers(words)[0]) else []


def _exists(words: list[str], options: dict[str, Any]) -> bool:
    """A script that looks for a compiler expects `FileNotFoundError` where there is none."""
    return tracing.which(words[0], options.get("cwd"), options.get("env")) is not None
