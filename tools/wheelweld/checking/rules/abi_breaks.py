"""What would break a package that was compiled against an older release of the wheel."""

import posixpath
from collections.abc import Iterator

from wheelweld.checking.cython.declarations import Declarations
from wheelweld.checking.cython.layouts import Release, layout_changes
from wheelweld.checking.cython.modules import Modules, UnreadError, dotted
from wheelweld.checking.findings import Code, Finding
from wheelweld.checking.include_lines import c_code
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View, Wheel

_FIX = "restore it, and add what is new at the end or under a new name; or announce the break"


def abi_breaks(subject: Subject) -> Iterator[Finding]:
    for older in subject.older:
        since = f"since {older.archive.version}"
        for old_view, new_view in _pairs(older, subject.wheel):
            old = Modules(older.archive, old_view)
            if new_view:
                comparison = _Comparison(old, Modules(subject.archive, new_view))
                yield from comparison.findings(since)
            elif old.pxds:
                message = f"{since}, the build for CUDA {old_view.major} is gone"
                yield Finding(Code.ABI_BREAK, subject.archive.path.name, message, _FIX)


def _pairs(old: Wheel, new: Wheel) -> Iterator[tuple[View, View | None]]:
    """A wheel that names no major is compared with every major of the other."""
    for view in old.views:
        twins = [v for v in new.views if view.major == v.major or None in (view.major, v.major)]
        yield from ((view, twin) for twin in twins)
        if not twins:
            yield view, None


class _Comparison:
    def __init__(self, old: Modules, new: Modules) -> None:
        self._old = old
        self._new = new
        self._unread: dict[str, UnreadError] = {}
        self._major = new.view.major or old.view.major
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
                Finding(Code.ABI_BREAK, file, f"{since}, {fault}", _FIX) for fault in faults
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
        self._old.require_read(module, self._major)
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
                found[module] = modules.declarations(module, self._major)
            except UnreadError as error:
                self._unread[modules.view.files[path]] = error
        return found
