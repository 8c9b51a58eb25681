"""A pytest plugin that collects this wheel's own tests and doctests as in one major's own wheel.

pytest names a module after its file, so it is led to the stubs, which have the old names.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

import pytest

from . import selector
from ._unmerged import UnmergedView

# The top-level names that pytest took for plugins only because this file is one.
NOT_PLUGINS: list[str] = []

_SITE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # pytest would rewrite their assertions for everyone who imports them, which breaks numba.
    for finder in sys.meta_path:
        getattr(finder, "_must_rewrite", set()).difference_update(NOT_PLUGINS)
    options = early_config.known_args_namespace
    options.file_or_dir = [_lead_to_stubs(text, options.pyargs) for text in options.file_or_dir]


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    config = session.config
    config.args[:] = [_lead_to_stubs(text, config.option.pyargs) for text in config.args]


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    path = str(collection_path)
    if not _is_ours(path):
        return None
    _allow_other_files()
    try:
        return UnmergedView(selector.build(), _SITE).hides(path) or None
    except ImportError:
        return None  # which collecting it will report


def _lead_to_stubs(argument: str, is_module: bool) -> str:
    target, colons, selection = argument.partition("::")
    paths = [os.path.abspath(target)] if os.path.exists(target) else []
    if is_module and all(part.isidentifier() for part in target.split(".")):
        start = os.path.join(_SITE, *target.split("."))
        paths = [path for path in (start, f"{start}.py") if os.path.exists(path)] or paths
    ours = next(filter(_is_ours, paths), None)
    if ours is None:
        return argument
    _allow_other_files()
    return UnmergedView(selector.newest, _SITE).original(ours) + colons + selection


def _is_ours(path: str) -> bool:
    if not path.startswith(_SITE + os.sep):
        return False
    relative = path[len(_SITE) + 1 :].replace(os.sep, "/")
    for build in selector.builds.values():
        for root in (*build.whole, *build.modules, *build.folders.values()):
            if relative == root or relative.startswith((f"{root}/", f"{root}.")):
                return True
    return False


def _allow_other_files() -> None:
    """A module that pytest imports through a stub has its build's `__file__`."""
    os.environ["PY_IGNORE_IMPORTMISMATCH"] = "1"
