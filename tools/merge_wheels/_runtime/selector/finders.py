"""The finders that take an import in this distribution's folders straight to the right file."""

import os
import sys
from importlib.machinery import ModuleSpec

from .builds import CudaBuild, in_site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import ModuleType
    from typing import Any


class PathHook:
    """The path hook for one build's folders. It never claims a folder that others may share."""

    def __init__(self, build: CudaBuild, site: str) -> None:
        self.build = build
        self.site = site
        start = os.path.join(site, "")
        self._folders = {start + f.replace("/", os.sep): was for f, was in build.folders.items()}

    def install(self) -> None:
        if self._folders:
            sys.path_hooks.insert(0, self)
        for folder, original in self._folders.items():
            usual = sys.path_importer_cache.get(folder)
            if usual is not None:
                sys.path_importer_cache[folder] = _Finder(self, original, usual)

    def __call__(self, folder: str) -> "_Finder":
        if folder in self._folders:
            for hook in sys.path_hooks[sys.path_hooks.index(self) + 1 :]:
                try:
                    return _Finder(self, self._folders[folder], hook(folder))
                except ImportError:
                    continue
        raise ImportError("not a folder of this distribution", path=folder)


class _Finder:
    """A folder's usual finder, which sees one major's modules in place of the stubs."""

    def __init__(self, owner: PathHook, original: str, usual: "Any") -> None:
        self._build = owner.build
        self._site = owner.site
        self._original = original
        self._usual = usual
        # Other distributions install into the old folder of a package that was doubled.
        self._old = None if original in owner.build.folders else in_site(owner.site, original)

    def find_spec(self, name: str, target: "ModuleType | None" = None) -> "ModuleSpec | None":
        stem = self._stem(tail := name.rpartition(".")[2])
        if stem in self._build.modules:
            return self._build.find_spec(self._site, stem, name)
        spec: ModuleSpec | None = self._usual.find_spec(name, target)
        if spec is None and self._old and f"{self._original}/{tail}" not in self._build.absent:
            import pkgutil

            spec = old.find_spec(name, target) if (old := pkgutil.get_importer(self._old)) else None
        return spec

    def iter_modules(self, prefix: str = "") -> "Iterator[tuple[str, bool]]":
        import pkgutil

        found = dict(pkgutil.iter_importer_modules(self._usual))  # type: ignore[attr-defined]
        for _, name, is_package in pkgutil.iter_modules([self._old] if self._old else []):
            if f"{self._original}/{name}" not in self._build.absent:
                found.setdefault(name, is_package)
        for name, is_package in found.items():
            if self._build.modules.get(self._stem(name), name) is not None:
                yield prefix + name, is_package

    def _stem(self, name: str) -> str:
        init = f"{self._original}/{name}/__init__"
        return init if init in self._build.modules else f"{self._original}/{name}"

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__dict__.get("_usual"), name)
