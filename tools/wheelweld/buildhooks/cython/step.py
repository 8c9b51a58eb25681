"""Cythonizing one module, as a cached step.

Cython's own dependency scan misses `from package cimport module`, and its own cache misses changed
directives. So its inputs are observed, as a compiler's are.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

from ... import memos
from .. import adapters, journal, settings
from ..adapters import CythonCall, CythonResult, Scan, SearchPath
from ..journal import Invocation
from ..locks import job_slot
from ..observer import client
from ..store.inputs import Inputs
from ..store.steps import CannotRedoError, Step, manifest_of
from . import pxd_trees, quick_start, state, utility_code
from .sharing import SharedModule

KIND = "cython"

_pxds_of_last_module: list[Any] = []
_cythonized = count()


class Outcome(NamedTuple):
    errors: int
    fields: dict[str, Any]  # for Cython's caller
    pxds: list[Any]  # the installed ones that it parsed


_CRASHED = Outcome(1, {}, [])


def attach() -> None:
    quick_start.attach()
    adapters.hook_scanning(_log_scan)
    adapters.hook_cythonizing(_cythonize)
    adapters.hook_pxd_parsing(pxd_trees.take_tree)


def _log_scan(file: str, search_path: SearchPath, scan: Callable[[], Scan]) -> None:
    """A file that was only scanned has swayed the backend by nothing but what was found in it."""
    with client.explained():
        cimports, others = scan()
    found = search_path, cimports, memos.cache_key(others)
    journal.log(journal.SCANNED, client.real_path(file), found)


def scans_as_before(file: str, search_path: SearchPath, cimports: list[str], others: str) -> bool:
    """The arguments are those that `_log_scan` logged."""
    scanner = adapters.Scanner(search_path)
    found = scanner.scan(file)
    if memos.cache_key(found.others) != others:
        return False
    if found.cimports == cimports:  # telling the real ones takes hundreds of observed calls
        return True
    with client.explained():
        return scanner.real_cimports(file, found.cimports) == scanner.real_cimports(file, cimports)


def _cythonize(call: CythonCall) -> CythonResult | None:
    client.runs_a_step()
    with client.ignored():
        pxd_trees.forget_if_patched()
        fingerprint = state.fingerprint()
        step = CythonStep(call, state.serialize(call.options, fingerprint), fingerprint)
        outcome = step.restore_or_run(fork=True)
    _pxds_of_last_module[:] = outcome.pxds
    return None if outcome is _CRASHED else CythonResult(outcome.errors, outcome.fields)


def redo(invocation: Invocation, key: str) -> int:
    """Run a step of the last build again, in a process that is about to end. Counts the errors."""
    options = state.restore(invocation.cython)
    for name in state.variables():
        del os.environ[name]
    os.environ.update(invocation.variables)
    source, module = invocation.argv
    call = CythonCall.alone(source, module or None, options)
    again = CythonStep(call, invocation.cython, state.first_fingerprint())
    if again.step.key != key:
        raise CannotRedoError("Cython's settings are not what they were")
    return again.restore_or_run(fork=False).errors


class CythonStep:
    def __init__(self, call: CythonCall, serialized_state: str, fingerprint: str) -> None:
        self._call, self._fingerprint = call, fingerprint
        argv = [os.fspath(call.source), call.module or ""]
        invocation = Invocation(os.getcwd(), argv, state.variables(), serialized_state)
        key_parts = argv, state.key_parts(call.options), fingerprint, _search_path()
        cache = settings.of_cache()
        self.step = Step(
            KIND, invocation, key_parts, cache.cython_salt, sys.version, named=argv[:1]
        )
        # Python 3.14 would add a branch for zstd, which only this macro turns on.
        may_use_zstd = "CYTHON_COMPRESS_STRINGS" in str([key_parts, dict(os.environ)])
        self._is_cacheable = bool(fingerprint)
        self._shared = None
        if cache.shared and self._is_cacheable and not may_use_zstd:
            self._shared = SharedModule(
                argv[0], self.step.digest_of_named, key_parts, cache.cython_salt
            )

    def restore_or_run(self, *, fork: bool) -> Outcome:
        if (result := self.step.restore(os.environ)) is not None:
            return Outcome(**result)
        if self._shared and (shared := self._shared.restore()):
            self.step.store(shared, ran=False)
            return Outcome(**shared.result)
        with job_slot():
            # Cython carries state from module to module, so its output would depend on the order.
            if fork and sys.platform != "win32" and threading.active_count() == 1:
                return self._run_in_child()
            return self._run()

    def _run_in_child(self) -> Outcome:
        # A package's modules cimport much the same.
        pxd_trees.parse_ahead(_pxds_of_last_module, self._call.options)
        if next(_cythonized) > 0:  # for one module it does not pay
            utility_code.parse_ahead(self._fingerprint)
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
        return Outcome(*json.loads(answer)) if answer else _CRASHED

    def _run(self) -> Outcome:
        if self._shared:
            adapters.leave_out_zstd()
        utility_code.hand_over(self._fingerprint)
        with client.step() as seen:
            outcome = Outcome(*self._call.run(), pxd_trees.met)
        for output in seen.written:  # it reads one only to see that nobody wrote it by hand
            seen.read.pop(output, None)
        manifest = None
        if self._is_cacheable and not outcome.errors:
            listed_for = adapters.cython_lists_for()
            inputs = Inputs.of(seen, _is_input, dates_matter=False, listed_for=listed_for)
            manifest = manifest_of(seen, inputs, os.environ, outcome._asdict())
        if manifest:
            self.step.store(manifest)
            if self._shared:
                self._shared.store(manifest)
        else:
            journal.log(journal.OBSERVED, seen)
            if not outcome.errors:
                journal.log(journal.STEP, KIND, True, self.step.invocation, None)
        return outcome


def _search_path() -> list[str]:
    """Less the standard library, which has no .pxd files."""
    library = os.path.join(sys.base_prefix, sys.platlibdir, "python")
    return [
        folder
        for folder in map(os.fspath, sys.path)
        if not folder.startswith(library) or folder.endswith("-packages")
    ]


def _is_input(path: str) -> bool:
    """False for Python's and Cython's own code, which the key covers and a process loads once."""
    if path.startswith(os.path.join(sys.base_prefix, sys.platlibdir, "python")):
        return "-packages" in path
    return not (path.endswith((".py", ".so")) and path.startswith(tuple(adapters.cython_folders())))
