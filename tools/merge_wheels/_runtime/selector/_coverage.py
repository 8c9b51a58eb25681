"""Makes coverage measure the files that it would in the major's own wheel.

It chooses them by their paths, and looks for those that nothing imports only around a file named
`__init__.py`, where it passes over names with a label.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import in_site
from ._unmerged import UnmergedView

if TYPE_CHECKING:
    from . import CudaBuild

_PAST_THE_END = 1_000_000
_SOURCE_OPTIONS = ("source", "source_pkgs", "source_dirs")


def adapt_coverage(build: CudaBuild, site: str) -> None:
    current = getattr(getattr(sys.modules["coverage"], "Coverage", None), "current", None)
    if measuring := current and current():
        _judge_by_original_paths(measuring, UnmergedView(build, site))
        if any(getattr(measuring.config, name, None) for name in _SOURCE_OPTIONS):
            _count_unimported(build, site)


def _judge_by_original_paths(measuring: Any, view: UnmergedView) -> None:
    """There is no hook for it, so this wraps a private name, if this coverage has it."""
    rules: Any = getattr(measuring, "_inorout", None)
    if judge := getattr(rules, "check_include_omit_etc", None):
        rules.check_include_omit_etc = lambda file, *rest: judge(view.original(file), *rest)


def _count_unimported(build: CudaBuild, site: str) -> None:
    """Run one line that is no statement in each source, and leave the rest to coverage's rules."""
    nothing = compile("pass", "", "exec")
    for stem, file in _sources(build, site).items():
        name = stem.removesuffix("/__init__").replace("/", ".")
        code = nothing.replace(co_filename=file, co_firstlineno=_PAST_THE_END)
        exec(code, {"__name__": name, "__file__": file})


def _sources(build: CudaBuild, site: str) -> dict[str, str]:
    """Those with a label, and those in a package whose folder or `__init__` has one, by stem."""
    view = UnmergedView(build, site)
    paths: list[str] = []
    for root in build.whole:
        paths += map(view.original, _package_sources(in_site(site, build.copy_of(root))))
    for init in (stem for stem in build.modules if stem.endswith("/__init__")):
        found = _package_sources(in_site(site, init.removesuffix("/__init__")))
        paths += (path for path in found if not view.hides(path))
    relative = (os.path.relpath(path, site).replace(os.sep, "/") for path in paths)
    stems = {*build.modules, *(path.removesuffix(".py") for path in relative)}
    files = {
        stem: build.find_file(site, stem) or in_site(site, f"{stem}.py")
        for stem in stems
        if build.modules.get(stem, stem) is not None
    }
    return {stem: file for stem, file in files.items() if file.endswith(".py")}


def _package_sources(package: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(package):
        if "__init__.py" in names:
            yield from (os.path.join(folder, name) for name in names if name.endswith(".py"))
        else:
            subfolders.clear()
