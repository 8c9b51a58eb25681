"""One major for the process: what the selectors of other merged wheels and torch have chosen."""

import sys
from importlib.machinery import ModuleSpec, PathFinder

from .builds import PACKAGE, CudaBuild
from .machine import major_of, torch_cuda

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import ModuleType
    from typing import Any

_SELECTOR_PREFIX = "_wheelweld_"


def chosen_by_another() -> "CudaBuild | None":
    """In every release of wheelweld, it has `project`, `major` and `floor`."""
    chosen = (getattr(selector, "_chosen", None) for selector in _other_selectors())
    return next(filter(None, chosen), None)


def another_needs_bindings() -> bool:
    """Whether a merged wheel is installed that must take their major, whenever it is imported."""
    import pkgutil

    for _, name, _ in pkgutil.iter_modules():
        if name.startswith(_SELECTOR_PREFIX) and name != PACKAGE:
            selector = getattr(__import__(name), "selector", None)
            builds = getattr(selector, "builds", None) or getattr(selector, "_builds", {})
            if any(build.floor for build in builds.values()):
                return True
    return False


def _other_selectors() -> "Iterator[Any]":
    for name in [name for name in list(sys.modules) if name.startswith(_SELECTOR_PREFIX)]:
        if "." not in name and name != PACKAGE:
            yield getattr(sys.modules.get(name), "selector", None)


class Watcher:
    """A finder for what is imported after the choice: torch, and wheels of wheelweld 0.1.0."""

    def __init__(self, build: CudaBuild, torch_warning: str, warn: "Callable[[str], None]") -> None:
        self._build = build
        self._torch_warning = torch_warning
        self._warn = warn

    def start(self) -> None:
        is_first = chosen_by_another() is None
        if is_first:
            for selector in _other_selectors():
                self._lead(selector)
        if is_first or self._torch_warning:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        is_due = name == "torch.version" and self._torch_warning
        if is_due:  # not at `torch`, which a program may look for and never import
            warning, self._torch_warning = self._torch_warning, ""
            self._warn(warning)
        if path or not name.startswith(_SELECTOR_PREFIX):
            return None
        spec: Any = PathFinder.find_spec(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_lead(module: "ModuleType") -> None:
                execute(module)
                self._lead(getattr(module, "selector", None))

            spec.loader.exec_module = execute_and_lead
        return spec  # type: ignore[no-any-return]

    def _lead(self, selector: "Any") -> None:
        """A selector of 0.1.0 knows nothing of others, so its `build` is wrapped."""
        if not hasattr(selector, "_chosen") or hasattr(selector, "follows_others"):
            return
        ours, choose = self._build, selector.build

        def build() -> "Any":
            is_new = selector._chosen is None
            same = getattr(selector, "builds", {}).get(ours.major)
            # With no floor it is free to choose, unless it links a torch of another major.
            if is_new and same and not same.floor and major_of(torch_cuda()) in (None, ours.major):
                selector._chosen = same
            theirs = choose()
            if is_new and theirs.major != ours.major:
                from ._advice import older_wheel

                self._warn(older_wheel(theirs, ours))
            return theirs

        selector.build, selector.follows_others = build, True
