"""Imports the build of this distribution that suits this machine. PYTEST_DONT_REWRITE

Added by wheelweld. A package that differs between the builds is stored once for each of them, as
`name.cu12/`, and a single module as `name.cu12.*`. Their own names are left to stubs, which call
`Selector.load`. The first stub to run also puts a finder on the distribution's own folders, and
later imports go straight to the right file.

`python -m` with this package's name says which build it picks, and why.
"""

import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from .builds import LABEL_PREFIX, PACKAGE, CudaBuild, in_site, pointing_to_report
from .choice import OVERRIDE, Choice, Hardware, choose
from .finders import PathHook
from .machine import (
    LIBRARY_FOLDERS,
    driver_cuda,
    first_with,
    installed_bindings,
    major_of,
    on_import_path,
    release_of,
    torch_cuda,
    torch_setting,
    wheel_folders,
)
from .peers import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# For the other files of this package. Only `selector` and the warning are public.
__all__ = [
    "LABEL_PREFIX",
    "LIBRARY_FOLDERS",
    "OVERRIDE",
    "PACKAGE",
    "Choice",
    "CudaBuild",
    "CudaMismatchWarning",
    "Hardware",
    "Selector",
    "choose",
    "driver_cuda",
    "first_with",
    "in_site",
    "installed_bindings",
    "major_of",
    "on_import_path",
    "pointing_to_report",
    "release_of",
    "selector",
    "torch_cuda",
    "torch_setting",
    "wheel_folders",
]

selector: "Selector"  # the merger makes it, at the end of this file


class CudaMismatchWarning(RuntimeWarning):
    """The build that was loaded does not go with the driver, the GPU, torch or another wheel."""


class Selector:
    follows_others = True  # those of wheelweld 0.1.0 do not

    def __init__(self, *builds: CudaBuild) -> None:
        self.builds = {build.label: build for build in builds}  # the newest comes last
        self.newest = builds[-1]
        self._chosen: CudaBuild | None = None  # the selectors of other wheels read this
        self._hooks: dict[str, PathHook] = {}
        self._extensions: dict[str, ModuleType] = {}
        if self.newest.wheel:
            from ._split import FrontMetadata

            FrontMetadata(self.newest.project).install()

    def build(self) -> CudaBuild:
        """The build to use, which is settled once."""
        # No lock: importing cuda.bindings under one could deadlock, and all threads agree.
        if self._chosen is None:
            choice = choose(list(self.builds.values()))
            if self._chosen is None:
                _warn(choice.warning)
                self._chosen = choice.build
                Watcher(choice.build, choice.warning_for_torch, _warn).start()
        return self._chosen

    def include_folder(self) -> str:
        """The folder to give Cython, where the majors' `.pxd` files differ."""
        return os.path.join(os.path.dirname(__file__), "include", self.build().label)

    def load(self, stub: str, namespace: "dict[str, Any]") -> None:
        """Turn the running stub, whose path is `stub`, into the real module."""
        del namespace["TYPE_CHECKING"], namespace[__name__]
        site = namespace["__file__"]
        if not os.path.isabs(site):
            site = os.path.abspath(site)
        for _ in stub.split("/"):
            site = os.path.dirname(site)
        stem = stub.removesuffix(".py")
        name = getattr(namespace.get("__spec__"), "name", namespace["__name__"])
        # An extension's stub may be a package, so that no older file of its name outranks it.
        modules, folder = self.newest.modules, stem.removesuffix("/__init__")
        if stem not in modules and folder in modules:
            stem = folder
            namespace.pop("__path__", None)

        build = self._build_for(site, stem)
        spec = build.find_spec(site, stem, name)
        if spec is None:
            cause = f"No module named {name!r} in the CUDA {build.major} build of {build.project}."
            raise ModuleNotFoundError(pointing_to_report(cause), name=name)
        if self._chosen is None and "__path__" in namespace:  # each submodule tries to choose again
            spec.submodule_search_locations = namespace["__path__"]
        if isinstance(spec.loader, ExtensionFileLoader):
            self._load_extension(spec, namespace)
        else:
            build.load_libraries(site, stem, name)
            _describe(namespace, spec)
            exec(spec.loader.get_code(name), namespace)  # type: ignore[union-attr]

    def _build_for(self, site: str, stem: str) -> CudaBuild:
        try:
            build = self.build()
        except ImportError:
            # A module that is the same in all builds can do without. The next stub will raise.
            builds = list(self.builds.values())
            if any(stem in build.libraries for build in builds):
                raise
            if self.newest.wheel:
                from ._split import installed_builds

                if self.newest not in installed_builds(builds):
                    raise
            installed = builds[0].modules.get(stem) or ""
            if installed.endswith(".shared"):
                return CudaBuild(builds[0].project, 0, modules={stem: installed})
            if any(stem.startswith(f"{root}/") for root in builds[0].whole):
                from ._unchosen import borrow

                if borrowed := borrow(self, site, stem):
                    return borrowed
            raise
        if site not in self._hooks:
            hook = PathHook(build, site)
            if self._hooks.setdefault(site, hook) is hook:
                hook.install()
                _adapt_test_tools(build, site)
        return build

    def _load_extension(self, spec: "Any", namespace: "dict[str, Any]") -> None:
        name = spec.name
        if namespace["__name__"] == "__main__":
            raise ImportError(f"No code object available for {name}", name=name)
        module = self._extensions.get(name)
        if module is not None and module.__dict__ is namespace:  # importlib.reload
            _describe(namespace, spec)
            spec.loader.exec_module(module)
            return

        stub = sys.modules.get(name)
        if "__path__" not in namespace:  # other threads may be importing from a package already
            sys.modules.pop(name, None)
        # Makes other threads wait for the import lock, as usual. There is no public way to.
        spec._initializing = True
        try:
            module = sys.modules[name] = _new_extension(spec)
            spec.loader.exec_module(module)
        except BaseException:
            sys.modules.pop(name, None)
            raise
        finally:
            spec._initializing = False
        module = self._extensions[name] = sys.modules[name]
        # Whoever already holds the stub, such as a thread that waited for it, goes on with it.
        if stub is not None and stub is not module and stub.__dict__ is namespace:
            stub.__class__ = _forwarding_to(module)
            for key, submodule in list(namespace.items()):
                if isinstance(submodule, type(sys)):
                    setattr(module, key, submodule)
        namespace.update(module.__dict__)


def _warn(message: str) -> None:
    if message:
        import warnings

        warnings.warn(message, CudaMismatchWarning, stacklevel=1)


def _adapt_test_tools(build: CudaBuild, site: str) -> None:
    """These look for modules by file name. pytest does too, and loads a plugin by itself."""
    if "coverage" in sys.modules:
        from ._coverage import adapt_coverage

        adapt_coverage(build, site)
    if build.has_tests and "unittest.loader" in sys.modules:
        from ._unittest import adapt_discovery

        adapt_discovery(build, site)


def _new_extension(spec: "Any") -> "ModuleType":
    """As `importlib.util.module_from_spec`, whose import costs more than all the rest."""
    module: ModuleType = spec.loader.create_module(spec)
    module.__spec__, module.__package__ = spec, spec.parent
    module.__loader__, module.__file__ = spec.loader, spec.origin
    if spec.submodule_search_locations is not None:
        module.__path__ = spec.submodule_search_locations
    return module


def _describe(namespace: "dict[str, Any]", spec: ModuleSpec) -> None:
    """Make the module that a stub runs in describe the file that `spec` found."""
    namespace.update(__file__=spec.origin, __loader__=spec.loader)
    if spec.cached is None:
        namespace.pop("__cached__", None)
    elif namespace.get("__cached__"):
        namespace["__cached__"] = spec.cached
    if "__path__" in namespace:
        namespace["__path__"] = spec.submodule_search_locations
    # The import system is still using the stub's spec, so that one has to change.
    running = namespace.get("__spec__")
    if running is not None:
        running.origin, running.loader, running.cached = spec.origin, spec.loader, spec.cached
        running.submodule_search_locations = spec.submodule_search_locations


def _forwarding_to(module: "ModuleType") -> "type[ModuleType]":
    methods = {
        "__getattribute__": lambda _, name: getattr(module, name),
        "__setattr__": lambda _, name, value: setattr(module, name, value),
        "__delattr__": lambda _, name: delattr(module, name),
        "__eq__": lambda stub, other: other is module or other is stub,
        "__hash__": lambda _: hash(module),
    }
    return type("module", (type(sys),), methods)
