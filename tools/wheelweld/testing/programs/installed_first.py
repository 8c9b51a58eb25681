"""Have some packages come from this environment, even where their source is first on sys.path."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class _Finder:
    def __init__(self, names: list[str]) -> None:
        self.installed_first = names  # pytest_plugin.py reads it

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.installed_first:
            return None
        folder = os.path.join(os.path.dirname(__file__), *name.split(".")[:-1])
        return PathFinder.find_spec(name, [folder])


def prefer(names: list[str]) -> None:
    sys.meta_path.insert(0, _Finder(names))
