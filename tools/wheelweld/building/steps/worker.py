"""A process in the build environment that forks for each task, so that imports are paid once.

It reads one order from each line of stdin, and ends when stdin does.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import runpy
import sys
import traceback
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from . import (
    SETTINGS_VARIABLE,
    budget,
    compiling,
    cython,
    cython_state,
    pxd_trees,
    settings,
    tracing,
)
from .dependencies import file_digest
from .headers import mentions_in
from .orders import CANNOT, HOOK, PACK, SCAN, STEP, WARM
from .recipes import CannotRedoError, Recipe


def main() -> None:
    if not sys.path[0]:
        del sys.path[0]
    gc.disable()  # nothing here is garbage, and Cython's import is a fifth quicker
    for line in sys.stdin:
        order, *details = json.loads(line)
        if order == WARM:
            _warm(*details)
        elif isinstance(outcome := _run(*details), list):
            print(json.dumps(outcome), flush=True)
        else:
            outcome()  # a hook, which ends as a Python program does
            return
    os._exit(0)


def _warm(modules: list[str], pxds: list[tuple[list[Any], list[Any]]], files: list[str]) -> None:
    with tracing.suspended():
        for path in files:
            file_digest(path)
            if "/include/" in path:
                with suppress(OSError):
                    mentions_in(path)
    for name in modules:
        with suppress(ImportError):
            importlib.import_module(name)
    if "Cython" in modules and "Cython" in sys.modules:
        _load_cython()
    home = os.getcwd()
    for pxd, fields in pxds:
        recipe = Recipe(*fields)
        with suppress(CannotRedoError, OSError), tracing.suspended():
            os.chdir(recipe.cwd)
            pxd_trees.parse_ahead([pxd_trees.Pxd(*pxd)], cython_state.options_in(recipe.cython))
    os.chdir(home)


def _load_cython() -> None:
    importlib.import_module("Cython.Build.Dependencies")
    cython_state.first_fingerprint()


def _run(spelt: str, log: str, tasks: list[list[Any]]) -> list[int] | Callable[[], None]:
    """In this process it returns the statuses, and in a hook's own the hook."""
    wanted = settings.Settings(*json.loads(spelt))
    with budget.busy(wanted.busy):
        if any(task[0] == SCAN or task[:2] == [STEP, "cython"] for task in tasks):
            _load_cython()
        gc.freeze()
        statuses, running = [0] * len(tasks), dict[int, int]()
        for place, (kind, *details) in enumerate(tasks):
            if len(running) == len(wanted.tokens):
                _wait_for_one(running, statuses)
            if child := os.fork():
                running[child] = place
                continue
            _enter_build(spelt, log)
            if kind == HOOK:
                return lambda details=details: _call_hook(*details)  # type: ignore[misc]
            _do_and_exit(_TASKS[kind], details)
        while running:
            _wait_for_one(running, statuses)
    return statuses


def _wait_for_one(running: dict[int, int], statuses: list[int]) -> None:
    child, status = os.wait()
    statuses[running.pop(child)] = os.waitstatus_to_exitcode(status)


def _enter_build(spelt: str, log: str) -> None:
    """Become what a new process of the build would be, with what this one has read so far."""
    with tracing.suspended():
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream)
        with open(settings.current().journal, "rb") as start_up:
            noted = start_up.read()
        os.environ[SETTINGS_VARIABLE] = spelt
        settings.current.cache_clear()
        with open(settings.current().journal, "ab", buffering=0) as journal:
            journal.write(noted)
        budget.mark_busy()


def _do_and_exit(task: Callable[..., int], details: list[Any]) -> NoReturn:
    status = CANNOT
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
    os.chdir((recipe := Recipe(*fields)).cwd)
    with tracing.suspended():
        return (cython.redo if kind == "cython" else compiling.redo)(recipe, key)


def _scan(paths: list[str]) -> int:
    for path in paths:
        sys.modules["Cython.Build.Dependencies"].parse_dependencies(path)
    return 0


def _pack(output: str, members: list[tuple[str, str, int]]) -> int:
    """Here, so that the zlib is the one that the back end had."""
    with tracing.suspended(), zipfile.ZipFile(output, "w") as archive:
        for path, name, method in members:
            with open(path, "rb") as stream:
                archive.writestr(name, stream.read(), method)
    return 0


_TASKS: dict[str, Callable[..., int]] = {STEP: _redo, SCAN: _scan, PACK: _pack}
