"""Catching the compilers that Python starts, which it may name by their full paths."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import journal, settings
from .compiler import shims
from .compiler_command import is_compiler, without_launchers

_SETUPTOOLS_SCM = re.compile(r"site-packages.(setuptools_scm|vcs_versioning)\b")

_thread = threading.local()


def attach() -> None:
    if sys.platform == "win32":
        return
    check_call, start = subprocess.check_call, subprocess.Popen.__init__

    def check_call_here(command: Any, *arguments: Any, **options: Any) -> int:
        """How setuptools compiles. In this process, a cache hit need not hash each header again."""
        argv = _compiler_argv(command)
        if not argv or arguments or options.keys() - {"env"}:
            return check_call(command, *arguments, **options)
        from .compiler.wrapper import call

        with inside_wrapper():
            status = call(argv, options.get("env"))
        if status:
            raise subprocess.CalledProcessError(status, command)
        return 0

    def start_through_launcher(self: Any, args: Any, *arguments: Any, **options: Any) -> None:
        plain = not (arguments or options.get("shell") or options.get("executable"))
        if plain and (argv := _compiler_argv(args)) and _exists(argv[0], options):
            args = [*shims.launch_command(), *argv]
            if options.get("env") is not None:
                options["env"] = {**options["env"], **settings.current().as_variables()}
        _explain_git(args)
        start(self, args, *arguments, **options)

    subprocess.check_call = check_call_here  # type: ignore[assignment]
    subprocess.Popen.__init__ = start_through_launcher  # type: ignore[method-assign]


@contextmanager
def inside_wrapper() -> Iterator[None]:
    """The compilers that this thread starts in the block are the real ones."""
    _thread.is_inside = True
    try:
        yield
    finally:
        _thread.is_inside = False


def _compiler_argv(command: Any) -> list[str]:
    if (
        getattr(_thread, "is_inside", False)
        or not isinstance(command, (list, tuple))
        or not command
    ):
        return []
    argv = [os.fsdecode(argument) for argument in command]
    return argv if is_compiler(without_launchers(argv)[0]) else []


def _exists(program: str, options: dict[str, Any]) -> bool:
    """A script that looks for a compiler expects `FileNotFoundError` where there is none."""
    if os.path.dirname(program):
        program = os.path.join(os.fsdecode(options.get("cwd") or ""), program)
    return bool(shutil.which(program, path=os.pathsep.join(os.get_exec_path(options.get("env")))))


def _explain_git(command: Any) -> None:
    """setuptools-scm uses only a part of some answers."""
    if isinstance(command, (list, tuple)) and command and command[0] == "git":
        callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
        if any(map(_SETUPTOOLS_SCM.search, callers)):
            journal.log(journal.GIT_OF_SCM, [os.fsdecode(argument) for argument in command[1:]])
