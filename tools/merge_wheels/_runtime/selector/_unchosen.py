"""Importing the modules that are the same in every build, where no build can be chosen.

They are borrowed from the newest major's copy. Opening a file of that copy which the other majors
do not share raises the error that choosing did.
"""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

from . import CudaBuild, in_site, pointing_to_report

if TYPE_CHECKING:
    from . import Selector

# The merger lists those files here.
NEED_A_CHOICE: set[str] = set()

_guarded: dict[str, set[str]] = {}  # by site folder, the full paths of those files


def borrow(selector: Selector, site: str, stem: str) -> CudaBuild | None:
    """A build that has this module, if it is one that all share."""
    newest = selector.newest
    file = newest.find_file(site, stem)
    if file is None or os.path.relpath(file, site).replace(os.sep, "/") in NEED_A_CHOICE:
        return None
    if site not in _guarded:
        _guard(selector, site, newest)
    tables = {name: getattr(newest, name) for name in ("label", "whole", "shared_copies")}
    return CudaBuild(newest.project, newest.major, **tables)


def stop_guarding() -> None:
    """For a tool that reads the files of every major to pack them, and runs none."""
    for paths in _guarded.values():
        paths.clear()


def _guard(selector: Selector, site: str, newest: CudaBuild) -> None:
    sites = {site, os.path.realpath(site)}
    paths = {in_site(folder, path) for folder in sites for path in NEED_A_CHOICE}
    _guarded[site] = paths

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        opens = event in ("open", "ctypes.dlopen")
        if not (opens and isinstance(arguments[0], (str, bytes, os.PathLike))):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if path in paths and (chosen := selector.build()) is not newest:
            message = (
                f"{newest.project} was imported before its CUDA {chosen.major} build could be "
                f"chosen, and now reaches for {path}. Start Python again."
            )
            raise ImportError(pointing_to_report(message))

    sys.addaudithook(on_event)
