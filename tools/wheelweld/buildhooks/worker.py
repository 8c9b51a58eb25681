"""A process in the build environment that forks for each task, so that imports are paid once.

It reads one request from each line of stdin, and ends when stdin does.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import runpy
import subprocess
import sys
import traceback
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from . import adapters, locks, settings, subprocess_hooks
from .compiler import step as compiler_step
from .cython import pxd_trees, state, utility_code
from .cython import step as cython_step
from .journal import CommandLine, Invocation
from .observer import client
from .store.inputs import file_digest
from .store.steps import CannotRedoError
from .worker_protocol import COMMAND, HOOK, NEEDS_BACKEND, PACK, SCAN, STEP, WARM


class _BecomeHook(BaseException):
    """Takes a forked child out of the worker's loop, so that it ends as a Python program does."""


def main() -> None:
    if not sys.path[0]:
        del sys.path[0]
    gc.disable()  # nothing here is garbage, and Cython's import is a fifth quicker
    try:
        _serve()
    except _BecomeHook as request:
        arguments = request.args
    _call_hook(*arguments)


def _serve() -> NoReturn:
    for line in sys.stdin:
        request, *details = json.loads(line)
        if request == WARM:
            _warm(*details)
        else:
            print(json.dumps(_run(*details)), flush=True)
    os._exit(0)


def _warm(modules: list[str], pxds: list[tuple[list[Any], list[Any]]], files: list[str]) -> None:
    for path in files:
        file_digest(path)
    for name in modules:
        with suppress(ImportError):
            importlib.import_module(name)
    if "Cython" not in sys.modules or not _import_cython():
        return
    if pxds:
        utility_code.parse_ahead(state.first_fingerprint())
        pxd_trees.forget_if_patched()
    home = os.getcwd()
    for parse, fields in pxds:
        invocation = Invocation(*fields)
        with suppress(CannotRedoError, OSError), state.options_in(invocation.cython) as options:
            os.chdir(invocation.cwd)
            pxd_trees.parse_ahead([parse], options)
    os.chdir(home)


def _import_cython() -> bool:
    """Whether it can be hooked."""
    if not adapters.import_cython():
        return False
    state.first_fingerprint()
    return True


def _run(serialized_settings: str, log: str, tasks: list[list[Any]]) -> list[int]:
    """The exit status of each task."""
    wanted = settings.Settings.parse(serialized_settings)
    with locks.busy(wanted.busy):
        uses_cython = any(task[0] == SCAN or task[:2] == [STEP, cython_step.KIND] for task in tasks)
        if uses_cython and not _import_cython():
            return [NEEDS_BACKEND] * len(tasks)
        gc.freeze()
        statuses, running = [0] * len(tasks), dict[int, int]()
        for place, (kind, *details) in enumerate(tasks):
            if kind == PACK:  # which changes nothing in this process, and needs no observer
                statuses[place] = _pack(*details)
                continue
            if len(running) == len(wanted.job_slots):
                _wait_for_one(running, statuses)
            if child := os.fork():
                running[child] = place
                continue
            _enter_build(serialized_settings, log)
            if kind == HOOK:
                raise _BecomeHook(*details)
            _do_and_exit(_TASKS[kind], details)
        while running:
            _wait_for_one(running, statuses)
    return statuses


def _wait_for_one(running: dict[int, int], statuses: list[int]) -> None:
    child, status = os.wait()
    statuses[running.pop(child)] = os.waitstatus_to_exitcode(status)


def _enter_build(serialized_settings: str, log: str) -> None:
    """Become what a new process of the build would be."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream)
    with open(settings.current().journal, "rb") as of_worker:
        logged = of_worker.read()
    settings.replace(settings.Settings.parse(serialized_settings)._replace(is_observed=True))
    with open(settings.current().journal, "ab", buffering=0) as journal:
        journal.write(logged)
    locks.mark_busy()
    client.begin_run()


def _do_and_exit(task: Callable[..., int], details: list[Any]) -> NoReturn:
    status = NEEDS_BACKEND
    try:
        status = min(task(*details), 1)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def _call_hook(cwd: str, argv: list[str], variables: dict[str, str]) -> None:
    gc.enable()
    os.chdir(cwd)
    os.environ.update(variables)
    sys.argv[:] = argv
    sys.path.insert(0, os.path.dirname(argv[0]))
    importlib.invalidate_caches()
    runpy.run_path(argv[0], run_name="__main__")


def _redo(kind: str, fields: list[Any], key: str) -> int:
    invocation = Invocation(*fields)
    os.chdir(invocation.cwd)
    redo = cython_step.redo if kind == cython_step.KIND else compiler_step.redo
    with client.ignored(), subprocess_hooks.inside_wrapper():
        return redo(invocation, key)


def _run_command(fields: list[Any]) -> int:
    line = CommandLine(*fields)
    variables = {**os.environ, **line.variables}
    with subprocess_hooks.inside_wrapper():
        done = subprocess.run(
            line.argv,
            executable=line.program,
            cwd=line.cwd,
            env={name: value for name, value in variables.items() if value is not None},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    sys.stdout.buffer.write(done.stdout)
    if done.returncode or (done.stdout and not line.prints_to_log):
        raise CannotRedoError(f"only its parent knows what this result of {line.argv[0]} means")
    return 0


def _scan(scans: dict[str, list[Any]]) -> int:
    are_as_before = all(
        cython_step.scans_as_before(file, adapters.SearchPath(*search_path), *found)
        for file, (search_path, *found) in scans.items()
    )
    return 0 if are_as_before else 1


def _pack(output: str, members: list[tuple[str, str, int, int | None]]) -> int:
    """Here, so that the zlib is the one that the backend had."""
    try:
        with client.ignored(), zipfile.ZipFile(output, "w") as archive:
            for path, name, method, level in members:
                with open(path, "rb") as stream:
                    archive.writestr(name, stream.read(), method, level)
    except OSError:
        return NEEDS_BACKEND
    return 0


_TASKS: dict[str, Callable[..., int]] = {STEP: _redo, COMMAND: _run_command, SCAN: _scan}
