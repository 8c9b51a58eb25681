"""The Cython modules of a wheel, as one major sees them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

from wheelweld.checking.archive import Archive
from wheelweld.checking.binaries import BinaryError
from wheelweld.checking.cython.compiled import CompiledModule, read_compiled
from wheelweld.checking.findings import Code, Finding
from wheelweld.checking.include_lines import with_includes
from wheelweld.checking.views import View

# A specialisation of a fused function goes by two names: `f[int]`, and the older `__pyx_fuse_0f`.
_SPECIALISATION = re.compile(r"^__pyx_fuse_[\d_]*|\[.*")
# The majors share modules, and a provider serves many wheels.
_TRACED: WeakKeyDictionary[Archive, dict[str, CompiledModule | None]] = WeakKeyDictionary()


class UnreadError(Exception):
    """A file's part of the ABI cannot be read, so no verdict on it would be true."""

    def finding(self, file: str) -> Finding:
        fix = "test it by importing, and waive this code"
        return Finding(Code.UNREAD_ABI, file, f"was not compared: {self}", fix)


@dataclass
class Mismatch:
    """What a module does not have as it is wanted. `changed` says how, by name."""

    is_gone: bool = False
    lacking: set[str] = field(default_factory=set)
    changed: dict[str, str] = field(default_factory=dict)

    def update(self, other: "Mismatch") -> None:
        self.is_gone |= other.is_gone
        self.lacking |= other.lacking
        self.changed |= other.changed

    def __bool__(self) -> bool:
        return bool(self.is_gone or self.lacking or self.changed)

    def __str__(self) -> str:
        if self.is_gone:
            return "is gone"
        # Only the first few show how they changed, or none could be read.
        names = sorted(self.changed)
        changed = [f"{name} ({self.changed[name]})" for name in names[:3]] + names[3:]
        parts = {"lacks": sorted(self.lacking), "has changed": changed}
        return ", and ".join(f"{verb} {', '.join(items)}" for verb, items in parts.items() if items)


class Modules:
    """A module is named by its path, as `pkg/module` is."""

    def __init__(self, archive: Archive, view: View) -> None:
        self.archive = archive
        self.view = view

    def compiled(self, module: str) -> CompiledModule | None:
        """None if there is no such extension module, or Cython did not make it."""
        member = self.view.extension_modules.get(module)
        if not member or not (binary := self.archive.binary(member)):
            if member in self.archive.unreadable:
                raise UnreadError(f"{member} is damaged")
            return None
        traced = _TRACED.setdefault(self.archive, {})
        if member not in traced:
            try:
                traced[member] = read_compiled(self.archive.read(member), binary, dotted(module))
            except BinaryError as error:
                raise UnreadError(f"in a module of {self.archive.path.name}, {error}") from error
        return traced[member]

    def exports(self, module: str) -> dict[str, str]:
        """The signature of each function and variable, by name."""
        declared = re.findall(r"\w+", self.pxd_text(module)) if module in self.pxds else ()
        compiled = self.compiled(module)
        return compiled.exports.by_name({*declared}) if compiled else {}

    def mismatch(
        self,
        module: str,
        symbols: Mapping[str, str],
        types: Mapping[str, int | None],
        user: Archive,
    ) -> Mismatch:
        """How `module` fails the wheel `user`, which counts on these signatures and type sizes."""
        if not (compiled := self.compiled(module)):
            return Mismatch(is_gone=bool(symbols or types) and self._is_gone(module, bool(symbols)))
        found = _symbol_mismatch(symbols, self.exports(module), compiled)
        # Every object is larger in a free-threaded Python.
        sizes_compare = user.free_threaded == self.archive.free_threaded
        for name, size in types.items():
            if not (home := self._home_of(name, compiled)):
                found.lacking.add(f"the type {name}")
            elif sizes_compare and size and home.types[name] not in (size, None):
                found.changed[f"the type {name}"] = f"{size} bytes are now {home.types[name]}"
        return found

    def _is_gone(self, module: str, must_export: bool) -> bool:
        """A Python module can stand in: it can import types, and hand on another's exports."""
        for path in (f"{module}.py", f"{module}/__init__.py"):
            if member := self.view.files.get(path):
                return must_export and "__pyx_capi__" not in self.archive.text(member)
        return module not in self.view.extension_modules

    def _home_of(self, name: str, module: CompiledModule) -> CompiledModule | None:
        """The module that defines the type: `module`, or one that it may import the type from."""
        if name in module.types:
            return module
        others = map(self.compiled, self.view.extension_modules if module.mentions(name) else ())
        return next((other for other in others if other and name in other.types), None)

    @cached_property
    def pxds(self) -> dict[str, str]:
        """The path of each module's .pxd file."""
        paths = (path for path in self.view.files if path.endswith(".pxd"))
        return {path.removesuffix(".pxd").removesuffix("/__init__"): path for path in paths}

    def pxd_text(self, module: str) -> str:
        return self._text(self.pxds[module], ())

    def _text(self, path: str, including: tuple[str, ...]) -> str:
        def included(name: str) -> str:
            found = self.view.find_include(path, name)
            return self._text(found, (*including, path)) if found and found not in including else ""

        return with_includes(self.archive.text(self.view.files[path]), included)


def dotted(module: str) -> str:
    return module.replace("/", ".")


def _symbol_mismatch(
    wanted: Mapping[str, str], offered: Mapping[str, str], module: CompiledModule
) -> Mismatch:
    found = Mismatch()
    met = {(_unspecialised(n), s) for n, s in wanted.items() if offered.get(n) == s}
    for name, signature in wanted.items():
        may_be_unnamed = signature in module.exports.unnamed and module.mentions(f"{name}\0")
        if (_unspecialised(name), signature) in met or may_be_unnamed or module.borrows_exports:
            continue
        if name in offered:
            found.changed[name] = f"`{signature}` is now `{offered[name]}`"
        else:
            found.lacking.add(name)
    return found


def _unspecialised(name: str) -> str:
    return _SPECIALISATION.sub("", name).lstrip("_") if _SPECIALISATION.search(name) else name
