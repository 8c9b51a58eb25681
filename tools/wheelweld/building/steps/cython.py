"""Cython's translation of one module, as a kept step.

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
from typing import Any

from . import cython_state, lexicon, notes, pxd_trees, settings, tracing
from .budget import core_token
from .dependencies import Dependencies, absolute, climbing_questions, path_parts
from .imports import after_import
from .recipes import CannotRedoError, Recipe
from .sharing import SharedStep
from .store import Step

PXDS = "pxds"  # in a step's result, beside Cython's own fields

_RESULT_FIELDS = ("c_file", "h_file", "i_file", "api_file", "main_source_file", "embedded_metadata")
_FAILED = {"num_errors": 1}
_CIMPORT = re.compile(r"^[^#\n]*\bcimport\b(?:\\\n|[^#\n(])*(?:\([^)]*\))?", re.M)
_INCLUDE = re.compile(r"""^[ \t]*include\s+["']([^"'\n]+)""", re.M)
_PACKAGE_MARKERS = {"__init__.py", "__init__.pyx", "__init__.pxd"}

_met_in_forks: list[pxd_trees.Pxd] = []


def attach() -> None:
    after_import("Cython.Compiler.Lexicon", lexicon.wrap)
    after_import("Cython.Compiler.Main", _wrap)


def _wrap(main: Any) -> None:
    if not hasattr(main, "run_pipeline"):
        return

    def run_pipeline(source: str, options: Any, full_module_name: Any, context: Any = None) -> Any:
        if options.common_utility_include_dir:  # then what is written depends on other modules
            return main.run_pipeline_itself(source, options, full_module_name, context)
        with tracing.suspended():
            packed = cython_state.pack(options)
        fields: dict[str, Any] = _FAILED
        try:
            fields = _Translation(source, options, full_module_name, context, packed).make()
        finally:
            if fields["num_errors"]:  # a script may do without the module, and nothing was kept
                with tracing.suspended():
                    notes.note(notes.UNSEEN, f"went on after Cython failed on {source}")
        result = main.CompilationResult()
        vars(result).update(fields)
        return result

    main.run_pipeline_itself, main.run_pipeline = main.run_pipeline, run_pipeline
    main.run_cached_pipeline = lambda *arguments: run_pipeline(*arguments[:4])
    pxd_trees.wrap(main)


def redo(recipe: Recipe, key: str) -> int:
    """In a process that is about to end. Returns the number of errors."""
    options, (source, module) = cython_state.unpack(recipe.cython), recipe.words
    for name in cython_state.variables():
        del os.environ[name]
    os.environ.update(recipe.variables)
    context = sys.modules["Cython.Compiler.Main"].Context.from_options(options)
    translation = _Translation(source, options, module or None, context, recipe.cython)
    if translation.step.key != key:
        raise CannotRedoError("Cython's settings are not what they were")
    return int(translation.make(isolated=False)["num_errors"])


def _in_own_process(work: Callable[[], dict[str, Any]], options: Any) -> dict[str, Any]:
    """Cython carries state from module to module, so its output would depend on what ran before."""
    if sys.platform == "win32" or threading.active_count() > 1:
        return work()
    pxd_trees.parse_ahead(_met_in_forks, options)  # a package's modules cimport much the same
    sys.stdout.flush()
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            gc.disable()  # a good part of Cython's time, and this process is about to end
            with open(writer, "w", encoding="utf-8") as pipe:
                json.dump(work(), pipe, default=repr)
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(0)
    os.close(writer)
    with open(reader, encoding="utf-8") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    fields: dict[str, Any] = json.loads(answer) if answer else _FAILED
    _met_in_forks[:] = map(pxd_trees.Pxd._make, fields.get(PXDS, ()))
    return fields


class _Translation:
    def __init__(
        self, source: str, options: Any, module: str | None, context: Any, packed: str
    ) -> None:
        self._arguments = source, options, module, context
        self._options = options
        words = [os.fspath(source), module or ""]
        recipe = Recipe(os.getcwd(), words, cython_state.variables(), packed)
        command = words, cython_state.configuration(options), _search_path()
        salt = settings.current().cython_salt
        self.step = Step("cython", recipe, command, salt, sys.version)
        # Python 3.14 would add a branch for zstd, which only this macro turns on.
        self._is_shared = bool(settings.current().shared) and not any(
            "CYTHON_COMPRESS_STRINGS" in str(said) for said in (command, dict(os.environ))
        )
        self._shared = SharedStep(words[0], command, salt)

    def make(self, *, isolated: bool = True) -> dict[str, Any]:
        with tracing.suspended():
            if (fields := self.step.replay()) is not None:
                return fields
            if self._is_shared and (borrowed := self._shared.borrow()):
                self.step.keep(*borrowed, ran=False)
                return borrowed[-1]
            with core_token():
                work = self._run_and_keep
                return _in_own_process(work, self._options) if isolated else work()

    def _run_and_keep(self) -> dict[str, Any]:
        if self._is_shared:
            algorithms = vars(sys.modules["Cython.Compiler.Code"]).get("compression_algorithms", [])
            algorithms[:] = [algorithm for algorithm in algorithms if "zstd" not in algorithm]
        started = time.time_ns()
        with tracing.suspended() as (read, written):
            result = sys.modules["Cython.Compiler.Main"].run_pipeline_itself(*self._arguments)
        fields = {name: getattr(result, name, None) for name in (*_RESULT_FIELDS, "num_errors")}
        if result.num_errors:
            return fields
        fields[PXDS] = pxd_trees.met
        outputs = [path for path in written if "__pycache__" not in path and os.path.isfile(path)]
        sources = {path for path in read - written if not _is_part_of_cython(path)}
        sources = set(filter(os.path.isfile, {*sources, absolute(result.main_source_file)}))
        texts = [_text_of(path) for path in sources]
        folders = _searched_folders(sources, self._options)
        included = (name for text in texts for name in _INCLUDE.findall(text))
        search = folders, _searched_names(sources, texts), climbing_questions(included, folders)
        dependencies = Dependencies.gather(sources, *search, started_ns=started, outputs=outputs)
        self.step.keep(dependencies, outputs, fields)
        if self._is_shared:
            self._shared.lend(dependencies, outputs, fields)
        return fields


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
    homes = (*sys.modules["Cython"].__path__, os.path.dirname(os.__file__))
    return "__pycache__" in path or (path.endswith((".py", ".pyc")) and path.startswith(homes))


def _searched_folders(files: set[str], options: Any) -> set[str]:
    named = (*options.include_path, *_search_path())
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
        for statement in _CIMPORT.findall(text) if "cimport" in text else ():
            modules.update(re.findall(r"\w+", statement))
    return path_parts(files) | modules | {f"{name}.pxd" for name in modules} | _PACKAGE_MARKERS
