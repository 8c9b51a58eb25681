"""Cythonizing one module, as a cached step.

Cython's own dependency scan misses `from package cimport module`, and its own cache misses changed
directives. So the inputs here are the files that it really opens.
"""

from __future__ import annotations

import gc
import json
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from ... import memos
from .. import adapters, journal, settings, tracing
from ..adapters import CythonCall, CythonResult
from ..journal import Invocation
from ..locks import job_slot
from ..store.dependencies import Dependencies, absolute, climbing_queries, normalised, path_parts
from ..store.steps import CannotRedoError, Step
from . import pxd_trees, state
from .sharing import SharedStep

KIND = "cython"

_CIMPORT = re.compile(r"^[^#\n]*\bcimport\b(?:\\\n|[^#\n(])*(?:\([^)]*\))?", re.M)
_INCLUDE = re.compile(r"""^[ \t]*include\s+["']([^"'\n]+)""", re.M)
_PACKAGE_MARKERS = {"__init__.py", "__init__.pyx", "__init__.pxd"}

_pxds_of_last_module: list[Any] = []


class Outcome(NamedTuple):
    errors: int
    fields: dict[str, Any]  # for Cython's caller
    pxds: list[Any]  # the installed ones that it parsed


_CRASHED = Outcome(1, {}, [])


def attach() -> None:
    adapters.hook_scanning(_log_scan)
    adapters.hook_cythonizing(_cythonize)
    adapters.hook_pxd_parsing(pxd_trees.take_tree)


def _log_scan(file: str, scan: Callable[[], object]) -> None:
    """A file that was only scanned has swayed the backend by nothing but what was found in it."""
    with tracing.untouching():
        found = scan()
    journal.log(journal.SCANNED, normalised(file), memos.cache_key(found))


def _cythonize(call: CythonCall) -> CythonResult:
    with tracing.suspended():
        outcome = _CRASHED
        try:
            outcome = CythonStep(call, state.serialize(call.options)).restore_or_run(fork=True)
        finally:
            if outcome.errors:  # a script may do without the module, and nothing was cached
                journal.log(journal.UNTRACKED, f"went on after Cython failed on {call.source}")
    return CythonResult(outcome.errors, outcome.fields)


def redo(invocation: Invocation, key: str) -> int:
    """Run a step of the last build again, in a process that is about to end. Counts the errors."""
    options = state.restore(invocation.cython)
    for name in state.variables():
        del os.environ[name]
    os.environ.update(invocation.variables)
    source, module = invocation.argv
    again = CythonStep(CythonCall.alone(source, module or None, options), invocation.cython)
    if again.step.key != key:
        raise CannotRedoError("Cython's settings are not what they were")
    return again.restore_or_run(fork=False).errors


class CythonStep:
    def __init__(self, call: CythonCall, serialized_state: str) -> None:
        self._call = call
        argv = [os.fspath(call.source), call.module or ""]
        invocation = Invocation(os.getcwd(), argv, state.variables(), serialized_state)
        key_parts = argv, state.key_parts(call.options), _search_path()
        cache = settings.of_cache()
        self.step = Step(KIND, invocation, key_parts, cache.cython_salt, sys.version)
        # Python 3.14 would add a branch for zstd, which only this macro turns on.
        may_use_zstd = "CYTHON_COMPRESS_STRINGS" in str([key_parts, dict(os.environ)])
        self._shared = None
        if cache.cythonized and not may_use_zstd:
            self._shared = SharedStep(argv[0], key_parts, cache.cython_salt)

    def restore_or_run(self, *, fork: bool) -> Outcome:
        if (result := self.step.restore()) is not None:
            return Outcome(**result)
        if self._shared and (shared := self._shared.restore()):
            self.step.store(shared.dependencies, shared.outputs, shared.result, ran=False)
            return Outcome(**shared.result)
        with job_slot():
            # Cython carries state from module to module, so its output would depend on the order.
            if fork and sys.platform != "win32" and threading.active_count() == 1:
                return self._run_in_child()
            return self._run()

    def _run_in_child(self) -> Outcome:
        # A package's modules cimport much the same.
        pxd_trees.parse_ahead(_pxds_of_last_module, self._call.options)
        sys.stdout.flush()
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                gc.disable()  # a good part of Cython's time, and this process is about to end
                with open(writer, "w", encoding="utf-8") as pipe:
                    pipe.write(memos.serialize(self._run()))
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(0)
        os.close(writer)
        with open(reader, encoding="utf-8") as pipe:
            answer = pipe.read()
        os.waitpid(child, 0)
        outcome = Outcome(*json.loads(answer)) if answer else _CRASHED
        _pxds_of_last_module[:] = outcome.pxds
        return outcome

    def _run(self) -> Outcome:
        if self._shared:
            adapters.leave_out_zstd()
        started = time.time_ns()
        with tracing.suspended() as (read, written):
            outcome = Outcome(*self._call.run(), pxd_trees.met)
        if outcome.errors:
            return outcome
        outputs = [path for path in written if "__pycache__" not in path and os.path.isfile(path)]
        sources = {path for path in read - written if not _is_part_of_cython(path)}
        sources = set(filter(os.path.isfile, {*sources, absolute(os.fspath(self._call.source))}))
        texts = [_text_of(path) for path in sources]
        folders = _searched_folders(sources, self._call.include_path)
        included = (name for text in texts for name in _INCLUDE.findall(text))
        search = folders, _searched_names(sources, texts), climbing_queries(included, folders)
        dependencies = Dependencies.gather(sources, *search, started_ns=started, outputs=outputs)
        self.step.store(dependencies, outputs, outcome._asdict())
        if self._shared:
            self._shared.store(dependencies, outputs, outcome._asdict())
        return outcome


def _search_path() -> list[str]:
    """Less the standard library, which has no .pxd files."""
    library = os.path.join(sys.base_prefix, sys.platlibdir, "python")
    return [
        folder
        for folder in map(os.fspath, sys.path)
        if not folder.startswith(library) or folder.endswith("-packages")
    ]


def _text_of(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as stream:
        return stream.read()


def _is_part_of_cython(path: str) -> bool:
    """Cython's own code, which the salt covers, and which a process loads only once."""
    homes = (*adapters.cython_folders(), os.path.dirname(os.__file__))
    return "__pycache__" in path or (path.endswith((".py", ".pyc")) and path.startswith(homes))


def _searched_folders(files: set[str], include_path: list[Any]) -> set[str]:
    named = (*include_path, *_search_path())
    folders = {absolute(os.fspath(folder) or ".") for folder in named}
    for path in files:
        # A cimport starts from the top of the package that the file is in.
        folders.add(folder := os.path.dirname(path))
        while any(os.path.exists(os.path.join(folder, name)) for name in _PACKAGE_MARKERS):
            if (folder := os.path.dirname(folder)) in folders:
                break
            folders.add(folder)
    return folders


def _searched_names(files: set[str], texts: list[str]) -> set[str]:
    modules = {os.path.splitext(os.path.basename(path))[0] for path in files}
    for text in texts:
        if "cimport" in text:
            modules.update(re.findall(r"\w+", " ".join(_CIMPORT.findall(text))))
    return path_parts(files) | modules | {f"{name}.pxd" for name in modules} | _PACKAGE_MARKERS
