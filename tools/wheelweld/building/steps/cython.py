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
from contextlib import suppress
from importlib import import_module
from typing import Any

from . import settings, tracing
from .budget import core_token
from .dependencies import Dependencies, absolute, climbing_questions, path_parts
from .imports import after_import
from .store import Step

_RESULT_FIELDS = ("c_file", "h_file", "i_file", "api_file", "main_source_file", "embedded_metadata")
_WITHOUT_EFFECT = {"cache", "quiet", "timestamps", "verbose"}
_PLAIN = (type(None), int, float, str, list, tuple, set, dict)
_CIMPORT = re.compile(r"^[^#\n]*\bcimport\b(?:\\\n|[^#\n(])*(?:\([^)]*\))?", re.M)
_INCLUDE = re.compile(r"""^[ \t]*include\s+["']([^"'\n]+)""", re.M)
_PACKAGE_MARKERS = {"__init__.py", "__init__.pyx", "__init__.pxd"}


def attach() -> None:
    after_import("Cython.Compiler.Main", _wrap)


def _wrap(main: Any) -> None:
    translate = getattr(main, "run_pipeline", None)
    if translate is None:
        return

    def run_pipeline(source: str, options: Any, full_module_name: Any, context: Any = None) -> Any:
        def run() -> Any:
            return translate(source, options, full_module_name, context)

        if options.common_utility_include_dir:  # then what is written depends on other modules
            return run()
        step = Step("cython", source, full_module_name, *_configuration(main, options))
        with tracing.suspended():
            fields = step.replay()
            if fields is None:
                with core_token():
                    fields = _in_own_process(lambda: _run_and_keep(step, run, options))
        result = main.CompilationResult()
        vars(result).update(fields)
        return result

    main.run_pipeline = run_pipeline
    main.run_cached_pipeline = lambda *arguments: run_pipeline(*arguments[:4])


def _configuration(main: Any, options: Any) -> list[object]:
    module_wide = {
        name: value
        for name, value in vars(main.Options).items()
        if not name.startswith("__") and name != "directive_types" and isinstance(value, _PLAIN)
    }
    return [
        {name: value for name, value in vars(options).items() if name not in _WITHOUT_EFFECT},
        module_wide,
        sorted(item for item in os.environ.items() if item[0].startswith("CYTHON")),
        sys.version,
        sys.modules["Cython"].__version__,  # in a container, the back end may have chosen it
        sys.path,
        settings.current().cython_salt,
    ]


def _run_and_keep(step: Step, run: Callable[[], Any], options: Any) -> dict[str, Any]:
    started = time.time_ns()
    with tracing.suspended() as (read, written):
        result = run()
    fields = {name: getattr(result, name, None) for name in (*_RESULT_FIELDS, "num_errors")}
    if not result.num_errors:
        outputs = [path for path in written if "__pycache__" not in path and os.path.isfile(path)]
        sources = {path for path in read - written if not _is_part_of_cython(path)}
        sources = set(filter(os.path.isfile, {*sources, absolute(result.main_source_file)}))
        texts = [_text_of(path) for path in sources]
        folders = _searched_folders(sources, options)
        included = (name for text in texts for name in _INCLUDE.findall(text))
        search = folders, _searched_names(sources, texts), climbing_questions(included, folders)
        dependencies = Dependencies.gather(sources, *search, started_ns=started, outputs=outputs)
        step.keep(dependencies, outputs, fields)
    return fields


def _text_of(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as stream:
        return stream.read()


def _is_part_of_cython(path: str) -> bool:
    """Cython's own code, which the salt covers, and which a process loads only once."""
    homes = (*sys.modules["Cython"].__path__, os.path.dirname(os.__file__))
    return "__pycache__" in path or (path.endswith((".py", ".pyc")) and path.startswith(homes))


def _searched_folders(files: set[str], options: Any) -> set[str]:
    folders = {absolute(os.fspath(folder) or ".") for folder in (*options.include_path, *sys.path)}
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


def _in_own_process(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Cython carries state from module to module, so its output would depend on what ran before."""
    if sys.platform == "win32" or threading.active_count() > 1:
        return work()
    _load_compiler()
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
    return dict(json.loads(answer)) if answer else {"num_errors": 1}


def _load_compiler() -> None:
    """Load in the parent what each child would otherwise load for itself."""
    with suppress(ImportError, AttributeError):
        for name in ("Parsing", "Pipeline", "ModuleNode", "Optimize", "FlowControl", "FusedNode"):
            import_module(f"Cython.Compiler.{name}")
        import_module("Cython.Compiler.Scanning").get_lexicon()
