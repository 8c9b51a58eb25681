"""The installed files as one major's own wheel had them, for tools that walk folders."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from . import LABEL_PREFIX

if TYPE_CHECKING:
    from . import CudaBuild

_LABEL = re.compile(rf"\.({LABEL_PREFIX}\d+(torch\d+\.\d+)?|shared)(?=\.|/|$)")


class UnmergedView:
    def __init__(self, build: CudaBuild, site: str) -> None:
        self._build = build
        self._sites = [os.path.join(folder, "") for folder in (site, os.path.realpath(site))]

    def original(self, path: str) -> str:
        """Where the file or folder at `path` was before the merge."""
        site, relative = self._split(path)
        plain = _LABEL.sub("", relative, count=2 if self._build.shared_copies else 1)
        if plain == relative or not self._was_moved(plain):
            return path
        return site + plain.replace("/", os.sep)

    def hides(self, path: str) -> bool:
        """Whether it is a labelled copy, or the stub of what is no Python source in this major."""
        if self.original(path) != path:
            return True
        site, relative = self._split(path)
        stem, build = relative.removesuffix(".py"), self._build
        lacked = [build.modules.get(name, name) is None for name in (stem, f"{stem}/__init__")]
        if stem in build.absent or any(lacked):
            return True
        file = build.find_file(site, stem) if stem != relative else None
        return file is not None and not file.endswith(".py")

    def _was_moved(self, path: str) -> bool:
        in_whole = any(f"{path}/".startswith(f"{root}/") for root in self._build.whole)
        folder, slash, name = path.rpartition("/")
        return in_whole or folder + slash + name.partition(".")[0] in self._build.modules

    def _split(self, path: str) -> tuple[str, str]:
        for site in self._sites:
            if path.startswith(site):
                return site, path.removeprefix(site).replace(os.sep, "/")
        return "", ""
