"""The Cython modules of a wheel, as one variant sees them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from weakref import WeakKeyDictionary

from merge_wheels import Variant
from wheelweld.checking.archive import Archive
from wheelweld.checking.binaries import BinaryError
from wheelweld.checking.cython.compiled import CompiledModule, is_cython, read_compiled
from wheelweld.checking.cython.declarations import (
    Declarations,
    ParserChangedError,
    PxdError,
    has_conditions,
    read_declarations,
)
from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.include_lines import with_includes
from wheelweld.checking.views import View

# A specialisation of a fused function goes by two names: `f[int]`, and the older `__pyx_fuse_0f`.
_SPECIALISATION = re.compile(r"^__pyx_fuse_[\d_]*|\[.*")
_FUNCTION_SIGNATURE = re.compile(r"[^(]*\((?!\s*\*).*")  # and not a pointer to a function
_API_FUNCTION = re.compile(r"^#define \w+ __pyx_api_f", re.M)
# The variants share modules, and a provider serves many wheels.
_TRACED: WeakKeyDictionary[Archive, dict[str, CompiledModule | None]] = WeakKeyDictionary()


class UnreadError(Exception):
    """A file's part of the ABI cannot be read, so no verdict on it would be true."""

    def __init__(self, cause: str, fix: str = "test it by importing, and waive this code") -> None:
        super().__init__(cause)
        self._fix = fix

    def finding(self, file: str) -> Finding:
        return Finding(Code.UNREAD_ABI, file, f"was not compared: {self}", self._fix)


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
        compiled = self.compiled(module)
        return compiled.start_up.exports.by_name(self._declared_names(module)) if compiled else {}

    def _declared_names(self, module: str) -> set[str]:
        """Every identifier in its .pxd file and its _api.h file."""
        text = self.pxd_text(module) if module in self.pxds else ""
        if header := self.view.files.get(f"{module}_api.h"):
            text += self.archive.text(header)
        return set(re.findall(r"\w+", text))

    def declarations(self, module: str, variant: Variant | None) -> Declarations:
        """Those of its .pxd file, as a build for `variant` reads them."""
        try:
            return read_declarations(self.pxd_text(module), variant.major if variant else None)
        except PxdError as error:
            where = f"{self.pxds[module]} of {self.archive.path.name}"
            raise UnreadError(f"Cython cannot parse {where}: {error}") from error
        except ParserChangedError as error:
            raise UnreadError(str(error), error.fix) from error

    def require_read(self, module: str, variant: Variant | None) -> None:
        """Raise unless the binary was read in full, as far as its .pxd file or header can tell."""
        if module not in self.view.extension_modules:
            return
        compiled = self.compiled(module)
        if header := self.view.files.get(f"{module}_api.h"):
            functions = _API_FUNCTION.findall(self.archive.text(header))
            if not compiled or len(self.exports(module)) < len(functions):
                raise self._unread(module, f"some of what {header} declares was not found")
        if module in self.pxds:
            if missing := self._declared_and_not_found(module, variant):
                names = some(sorted(missing))
                raise self._unread(module, f"{names}, which its .pxd declares, was not found")
        elif compiled and compiled.start_up.has_unread_capsules:
            raise self._unread(module, "some exports were not found in the code")

    def _declared_and_not_found(self, module: str, variant: Variant | None) -> set[str]:
        declared, compiled = self.declarations(module, variant), self.compiled(module)
        missing = {name for name in declared.functions if "." not in name}
        missing |= {*declared.variables, *declared.types}
        if compiled and missing:
            offered = self._offered(module)
            missing -= {*offered, *compiled.types}
            missing = {name for name in missing if not _may_be_fused(name, offered)}
            if compiled.start_up.exports.unnamed:
                missing -= {name for name in declared.variables if compiled.mentions(name)}
        if has_conditions(text := self.pxd_text(module)):
            # Which branch of an IF was compiled is only a guess.
            unindented = re.findall(r"^\S.*", text, re.M)
            missing &= set(re.findall(r"\w+", " ".join(unindented)))
        return missing

    def _unread(self, module: str, cause: str) -> UnreadError:
        return UnreadError(f"in {dotted(module)} of {self.archive.path.name}, {cause}")

    def mismatch(
        self,
        module: str,
        symbols: Mapping[str, str],
        types: Mapping[str, int | None],
        user: Archive,
    ) -> Mismatch:
        """How `module` fails the wheel `user`, which counts on these signatures and type sizes."""
        if not (symbols or types):
            return Mismatch()
        if not (compiled := self.compiled(module)):
            return self._mismatch_without_cython(module, symbols)
        found = self._symbol_mismatch(module, symbols)
        # Every object is larger in a free-threaded Python.
        sizes_compare = user.free_threaded == self.archive.free_threaded
        for name, size in types.items():
            if not (home := self._home_of(name, compiled)):
                found.lacking.add(f"the type {name}")
            elif sizes_compare and size not in (0, home.types[name]):
                if size is None or (size < 0) != (home.types[name] < 0):
                    raise self._unread(module, f"the size of the type {name} cannot be compared")
                found.changed[f"the type {name}"] = f"{size} bytes are now {home.types[name]}"
        if found.lacking:
            self.require_read(module, self.view.variant)  # or it only seems to lack them
        return found

    def is_foreign(self, module: str) -> bool:
        """Whether it is here, and offers nothing to cimport."""
        is_here = module in self.view.extension_modules or self._python_source(module) is not None
        return is_here and module not in self.pxds and not self.compiled(module)

    def may_mention(self, name: str) -> bool:
        """Whether a Cython module has the text `name`, or may have it where it cannot be read."""
        binaries = map(self.archive.read, self.view.extension_modules.values())
        if any(name.encode() in content and is_cython(content) for content in binaries):
            return True
        try:
            modules = map(self.compiled, self.view.extension_modules)
            return any(module and module.may_mention(name) for module in modules)
        except UnreadError:
            return True

    @cached_property
    def has_cython(self) -> bool:
        binaries = map(self.archive.read, self.view.extension_modules.values())
        return bool(self.pxds) or any(map(is_cython, binaries))

    def _mismatch_without_cython(self, module: str, symbols: Mapping[str, str]) -> Mismatch:
        """Any module can hold a type, and a Python one can also hand on another's exports."""
        if module in self.view.extension_modules:
            if symbols:
                raise self._unread(module, "the code is not recognised as Cython's")
            self.require_read(module, self.view.variant)
            return Mismatch()
        source = self._python_source(module)
        if source is None or (symbols and "__pyx_capi__" not in source):
            return Mismatch(is_gone=True)
        return self._symbol_mismatch(module, symbols)

    def _python_source(self, module: str) -> str | None:
        members = map(self.view.files.get, (f"{module}.py", f"{module}/__init__.py"))
        return next((self.archive.text(member) for member in members if member), None)

    def _exporters(self, module: str) -> list[str]:
        """The module itself or, if it hands on another's exports, the modules that it names."""
        compiled = self.compiled(module)
        if compiled and not compiled.may_borrow_exports:
            return [module]
        text = compiled.strings if compiled else (self._python_source(module) or "").encode()
        return [m for m in self.view.extension_modules if m.rpartition("/")[2].encode() in text]

    def _offered(self, module: str) -> dict[str, str]:
        exports = (self.exports(other).items() for other in self._exporters(module))
        return dict(chain.from_iterable(exports))

    def _symbol_mismatch(self, module: str, wanted: Mapping[str, str]) -> Mismatch:
        found = Mismatch()
        if not wanted:
            return found
        compiled, offered = self.compiled(module), self._offered(module)
        if not offered and (not compiled or compiled.may_borrow_exports):
            raise self._unread(module, "the source of __pyx_capi__ was not found")
        met = {(_unspecialised(n), s) for n, s in wanted.items() if offered.get(n) == s}
        exporters = [*filter(None, (compiled, *map(self.compiled, self._exporters(module))))]
        for name, signature in wanted.items():
            if (_unspecialised(name), signature) in met:
                continue
            with_unnamed = [one for one in exporters if signature in one.start_up.exports.unnamed]
            if name in offered:
                found.changed[name] = f"`{signature}` is now `{offered[name]}`"
            elif with_unnamed:
                if _FUNCTION_SIGNATURE.fullmatch(signature):
                    raise self._unread(module, "the names of some exports were not found")
                if not any(one.mentions(f"{name}\0") for one in with_unnamed):
                    found.lacking.add(name)
            else:
                found.lacking.add(name)
        if found.lacking and compiled and not self._declared_names(module):
            for listed in compiled.start_up.exports.lists:
                if unsure := found.lacking.intersection(listed.last):
                    raise self._unread(
                        module, f"only a .pxd file could tell if it has {min(unsure)}"
                    )
        return found

    def _home_of(self, name: str, module: CompiledModule) -> CompiledModule | None:
        """The module that defines the type: `module`, or one that it may import the type from."""
        if name in module.types:
            return module
        if not module.mentions(name):
            return None
        others = map(self.compiled, self.view.extension_modules)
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


def _may_be_fused(name: str, exports: Iterable[str]) -> bool:
    """Whether one of `exports` is a specialisation of the function `name`."""
    specialisations = filter(_SPECIALISATION.search, exports)
    return any(_unspecialised(export) == name.lstrip("_") for export in specialisations)


def _unspecialised(name: str) -> str:
    return _SPECIALISATION.sub("", name).lstrip("_") if _SPECIALISATION.search(name) else name
