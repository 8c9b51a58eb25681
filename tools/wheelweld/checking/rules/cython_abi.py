"""The Cython ABI: what a wheel cimports from a provider, and what an older release offered."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from merge_wheels import Variant
from wheelweld.checking.archive import parents_of
from wheelweld.checking.cython.declarations import Declarations
from wheelweld.checking.cython.layouts import Release, layout_changes
from wheelweld.checking.cython.modules import Mismatch, Modules, UnreadError, dotted
from wheelweld.checking.findings import Code, Finding, majors_of
from wheelweld.checking.include_lines import c_code
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View, Wheel

_CIMPORT_FIX = (
    "build against that release, or require one that has what the module was built against"
)

_BREAK_FIX = "restore it, and add what is new at the end or under a new name; or announce the break"


def broken_cimports(subject: Subject) -> Iterator[Finding]:
    for provider in subject.providers:
        for view in _views_beside(subject.wheel, provider):
            theirs = Modules(provider.archive, provider.view_for(view.variant))
            yield from _against(Modules(subject.archive, view), theirs)


def _views_beside(wheel: Wheel, provider: Wheel) -> list[View]:
    """The builds that would run beside `provider`: those of its variants, if there are any."""
    is_bindings = provider.archive.name == "cuda-bindings"
    variants = (Variant(provider.archive.version.major),) if is_bindings else provider.variants
    fitting = [v for v in wheel.views if v.variant and any(map(v.variant.fits, variants))]
    return fitting or list(wheel.views)


def _against(ours: Modules, theirs: Modules) -> Iterator[Finding]:
    """One for each module of the provider, with all the modules that fail beside it."""
    mismatches: dict[str, Mismatch] = defaultdict(Mismatch)
    members = defaultdict(list)
    packages = _outermost_names(theirs)
    for module, member in ours.view.extension_modules.items():
        try:
            consumer = ours.compiled(module)
        except UnreadError as error:
            content = ours.archive.read(member)
            if theirs.has_cython or any(package.encode() in content for package in packages):
                yield error.finding(member)
            continue
        if not consumer:
            continue
        start_up = consumer.start_up
        if start_up.has_unknown_sources and any(map(consumer.may_mention, packages)):
            yield UnreadError("some imports were not found in the code").finding(member)
        for source in sorted(
            {*start_up.imports, *start_up.imported_types, *start_up.unread_sources}
        ):
            path = source.replace(".", "/")
            if path in ours.view.extension_modules or not theirs.view.owns(path):
                continue
            try:
                if source in start_up.unread_sources and not theirs.is_foreign(path):
                    cause = f"some of what it takes from {source} was not found in the code"
                    yield UnreadError(cause).finding(member)
                imports = start_up.imports.get(source)
                symbols = imports.by_name(theirs.exports(path)) if imports else {}
                types = start_up.imported_types.get(source, {})
                if mismatch := theirs.mismatch(path, symbols, types, ours.archive):
                    mismatches[source].update(mismatch)
                    members[source].append(member)
            except UnreadError as error:
                yield error.finding(member)
    provider = f"{theirs.archive.name} {theirs.archive.version}"
    for source, mismatch in mismatches.items():
        message = f"cimports from {source}, which in {provider} {mismatch}"
        yield from (Finding(Code.BROKEN_CIMPORT, m, message, _CIMPORT_FIX) for m in members[source])


def _outermost_names(provider: Modules) -> set[str]:
    """What the name of any module that the provider answers for starts with."""
    packages = (path.rpartition("/")[0] for path in provider.view.files if "/__init__." in path)
    modules = {*packages, *provider.view.extension_modules}
    return {dotted(m) for m in modules if modules.isdisjoint(parents_of(m))}


def abi_breaks(subject: Subject) -> Iterator[Finding]:
    for older in subject.older:
        since = f"since {older.archive.version}"
        for old_view, new_view in _pairs(older, subject.wheel):
            old = Modules(older.archive, old_view)
            if new_view:
                comparison = _Comparison(old, Modules(subject.archive, new_view))
                yield from comparison.findings(since)
            elif old.pxds:
                message = f"{since}, the build for CUDA {majors_of([old_view.variant])} is gone"
                yield Finding(Code.ABI_BREAK, subject.archive.path.name, message, _BREAK_FIX)


def _pairs(old: Wheel, new: Wheel) -> Iterator[tuple[View, View | None]]:
    """A wheel that names no variant is compared with every variant of the other."""
    for view in old.views:
        was = view.variant
        twins = [v for v in new.views if not (was and v.variant) or was.fits(v.variant)]
        if was and not twins:  # releases of torch come and go
            twins = [v for v in new.views if v.variant and v.variant.major == was.major][:1]
        yield from ((view, twin) for twin in twins)
        if not twins:
            yield view, None


class _Comparison:
    def __init__(self, old: Modules, new: Modules) -> None:
        self._old = old
        self._new = new
        self._unread: dict[str, UnreadError] = {}
        self._variant = new.view.variant or old.view.variant
        self._was = self._declarations(old)
        self._now = self._declarations(new)

    def findings(self, since: str) -> Iterator[Finding]:
        old = self._old
        with_headers = (m for m in old.view.extension_modules if f"{m}_api.h" in old.view.files)
        for module in sorted({*old.pxds, *with_headers}):
            file = self._file_of(module)
            faults = list(self._layout_faults(module))
            try:
                faults += self._binary_faults(module)
            except UnreadError as error:
                self._unread[file] = error
            yield from (
                Finding(Code.ABI_BREAK, file, f"{since}, {fault}", _BREAK_FIX) for fault in faults
            )
        yield from (error.finding(file) for file, error in self._unread.items())

    def _file_of(self, module: str) -> str:
        sides = (self._new, self._old)
        binaries = (side.view.extension_modules.get(module) for side in sides)
        pxds = (side.view.files[side.pxds[module]] for side in sides if module in side.pxds)
        return next(filter(None, (*binaries, *pxds)))

    def _binary_faults(self, module: str) -> Iterator[str]:
        if self._is_same_binary(module):
            return
        self._old.require_read(module, self._variant)
        if not (old := self._old.compiled(module)):
            return
        declared = self._was.get(module, Declarations())
        symbols = self._old.exports(module)
        types = {name: size for name, size in old.types.items() if name in declared.types}
        mismatch = self._new.mismatch(module, symbols, types, self._old.archive)
        # Before Cython 3.2, only the .pxd file has the names of the variables.
        has_unnamed = old.start_up.exports.unnamed and declared.variables
        if has_unnamed and module not in self._now and not mismatch:
            raise UnreadError(f"the variables of {dotted(module)} need its .pxd file")
        if has_unnamed and module in self._now:
            variables = self._now[module].variables
            for name, written in declared.variables.items():
                if name not in variables:
                    mismatch.lacking.add(name)
                elif variables[name] != written:
                    mismatch.changed[name] = f"`{written}` is now `{variables[name]}`"
        if mismatch:
            yield f"{dotted(module)} {mismatch}"

    def _is_same_binary(self, module: str) -> bool:
        was, now = (
            side.archive.read(member)
            if (member := side.view.extension_modules.get(module))
            else b""
            for side in (self._old, self._new)
        )
        return was == now

    def _layout_faults(self, module: str) -> Iterator[str]:
        if module in self._was and module in self._now:
            old, new = Release(self._was[module], self._was), Release(self._now[module], self._now)
            changes = layout_changes(old, new, self._header_changed)
            if told := "; ".join(f"{change.subject} {change.detail}" for change in changes):
                yield f"in {dotted(module)}, {told}"

    def _header_changed(self, header: str) -> bool:
        """What C defines changes only with its header, which counts if the wheel ships it."""
        if header == "*":
            return True
        was, now = (
            {
                "".join(c_code(side.archive.text(member)).split())
                for member in side.view.named(posixpath.basename(header))
            }
            for side in (self._old, self._new)
        )
        return bool(was and now and was != now)

    def _declarations(self, modules: Modules) -> dict[str, Declarations]:
        found = {}
        for module, path in modules.pxds.items():
            try:
                found[module] = modules.declarations(module, self._variant)
            except UnreadError as error:
                self._unread[modules.view.files[path]] = error
        return found
