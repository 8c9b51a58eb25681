"""Makes `coverage --source` count the modules that nothing imports.

It looks for them only around a file named `__init__.py`, and passes over names with a label.
"""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from . import in_site
from ._unmerged import UnmergedView

if TYPE_CHECKING:
    from . import CudaBuild

_PAST_THE_END = 1_000_000


def count_unimported(build: CudaBuild, site: str) -> None:
    """Run one line that is no statement in each source, and leave the rest to coverage's rules."""
    current = getattr(getattr(sys.modules["coverage"], "Coverage", None), "current", None)
    measuring = current and current()
    if not measuring or not any(map(measuring.get_option, ("run:source", "run:source_pkgs"))):
        return
    nothing = compile("pass", "", "exec")
    for stem, file in _sources(build, site).items():
        name = stem.removesuffix("/__init__").replace("/", ".")
        code = nothing.replace(co_filename=file, co_firstlineno=_PAST_THE_END)
        exec(code, {"__name__": name, "__file__": file})


def _sources(build: CudaBuild, site: str) -> dict[str, str]:
    """Those with a label, and those in a package whose `__init__` has one, by stem."""
    view = UnmergedView(build, site)
    stems = set(build.modules)
    for init in [stem for stem in stems if stem.endswith("/__init__")]:
        for folder, subfolders, names in os.walk(in_site(site, init.removesuffix("/__init__"))):
            paths = [os.path.join(folder, name) for name in names if name.endswith(".py")]
            if "__init__.py" not in names or view.hides(folder):
                subfolders.clear()
                continue
            own = (os.path.relpath(path, site) for path in paths if not view.hides(path))
            stems.update(path.removesuffix(".py").replace(os.sep, "/") for path in own)
    files = {
        stem: build.find_file(site, stem) or in_site(site, f"{stem}.py")
        for stem in stems
        if build.modules.get(stem, stem) is not None
    }
    return {stem: file for stem, file in files.items() if file.endswith(".py")}
