"""One build: where its modules are, and what to load before them."""

import os
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    ModuleSpec,
    SourceFileLoader,
    SourcelessFileLoader,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import ModuleType
    from typing import Any

PACKAGE = __name__.partition(".")[0]
LABEL_PREFIX = "cu"  # as in the merger's Variant, which an installed wheel cannot import
_NONE: "Mapping[str, Any]" = {}


class CudaBuild:
    """The merger fills in these tables, and leaves out those that are empty.

    Paths are relative to site-packages. A module is known by its stem: its path in the major's
    own wheel, without the suffix. The name that it is imported under depends on `sys.path`.
    """

    toolkit = ""  # the X.Y of its headers, if a stamp told
    floor = ""  # the oldest cuda-bindings that it accepts; empty if it needs none
    requirements: "Sequence[str]" = ()  # what to install, for it to be chosen and to work
    links_torch = False
    links_torch_cuda = False  # a library that a CPU-only torch lacks
    torch = ""  # the X.Y whose C++ ABI it uses, or the whole version of a pre-release
    torch_floor = ""  # the oldest torch that it accepts, if it keeps to the stable ABI
    torch_is_on_pypi = False  # whether PyPI has that release for this major
    wheel = ""  # the one that holds it, in a split set
    fingerprint = ""  # of that set
    has_tests = False
    whole: "Sequence[str]" = ()  # packages of which each build has its own copy
    shared_copies: "Sequence[str]" = ()  # those of which its major's builds share one
    absent: "Sequence[str]" = ()  # the modules and folders in those that only other majors have
    modules: "Mapping[str, str | None]" = _NONE  # stem -> stem as installed; None if it lacks it
    folders: "Mapping[str, str]" = _NONE  # as installed -> as it was, of those with a finder
    libraries: "Mapping[str, list[str]]" = _NONE  # stem -> what its RPATH cannot reach
    foreign_libraries: "Mapping[str, list[str]]" = _NONE  # stem -> what it links to in other wheels
    toolkit_libraries: "Mapping[str, list[str]]" = _NONE  # stem -> NVIDIA's that it links
    add_on_folders: "Mapping[str, str]" = _NONE  # of those that are no part of the toolkit

    def __init__(self, project: str, major: int, **tables: object) -> None:
        self.project = project
        self.major = major
        self.label = self.major_label = f"{LABEL_PREFIX}{major}"
        self._listings: dict[str, set[str]] = {}
        vars(self).update(tables)

    def copy_of(self, root: str) -> str:
        """The folder of this build's copy of a package in `whole`."""
        return f"{root}.{self.major_label if root in self.shared_copies else self.label}"

    def linked(self) -> "list[str]":
        """The file names of all the toolkit's libraries that it links."""
        return sorted({name for names in self.toolkit_libraries.values() for name in names})

    def find_spec(self, site: str, stem: str, name: str) -> "ModuleSpec | None":
        file = self.find_file(site, stem)
        if file is None:
            return None
        loader: Any
        if file.endswith(".py"):
            loader = SourceFileLoader(name, file)
        elif file.endswith(".pyc"):
            loader = SourcelessFileLoader(name, file)
        elif self._needs_libraries(stem):
            loader = _LibrariesFirst(name, file)
            loader.place = self, site, stem
        else:
            loader = ExtensionFileLoader(name, file)
        spec = ModuleSpec(name, loader, origin=file)
        spec.has_location = True
        if stem.endswith("/__init__"):
            spec.submodule_search_locations = [os.path.dirname(file)]
        return spec

    def find_file(self, site: str, stem: str) -> "str | None":
        installed = self.modules.get(stem)
        for root in self.whole:
            if stem.startswith(f"{root}/") and not installed:
                installed = self.copy_of(root) + stem[len(root) :]
        if installed is None:
            return None
        start = in_site(site, installed)
        folder, _, base = start.rpartition(os.sep)
        if folder not in self._listings:
            self._listings[folder] = set(os.listdir(folder) if os.path.isdir(folder) else ())
        for suffix in (*EXTENSION_SUFFIXES, ".py", ".pyc"):
            if base + suffix in self._listings[folder]:
                return start + suffix
        if stem in self.modules or not self._listings[folder]:
            from ._advice import missing_file

            if error := missing_file(self, site, stem, installed):
                raise error
        return None

    def load_libraries(self, site: str, stem: str, name: str) -> "list[str]":
        """Returns the toolkit's libraries that are nowhere to be found."""
        if not self._needs_libraries(stem):
            return []
        from ._libraries import load_for_module

        return load_for_module(self, site, stem, name)

    def _needs_libraries(self, stem: str) -> bool:
        tables = self.libraries, self.foreign_libraries, self.toolkit_libraries
        return any(stem in table for table in tables)


class _LibrariesFirst(ExtensionFileLoader):
    place: "tuple[CudaBuild, str, str]"

    def create_module(self, spec: ModuleSpec) -> "ModuleType":
        build, site, stem = self.place
        missing = build.load_libraries(site, stem, spec.name)
        try:
            return super().create_module(spec)  # its own RPATH may know better
        except ImportError as error:
            symbol = str(error).partition("undefined symbol")[2]
            if build.toolkit and f"_{build.toolkit.replace('.', '_')}" in symbol:
                from ._advice import older_library

                raise older_library(build, spec.name, error) from error
            # Windows does not say which DLL it missed.
            if not any(os.name == "nt" or library in str(error) for library in missing):
                raise
            from ._advice import missing_libraries

            raise missing_libraries(build, spec.name, missing) from error


def in_site(site: str, path: str) -> str:
    return os.path.join(site, path.replace("/", os.sep))


def pointing_to_report(message: str) -> str:
    gap = "\n" if "\n" in message else " "
    return f"{message}{gap}For what was found on this machine, run: python -m {PACKAGE}"
