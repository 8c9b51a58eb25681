"""What two releases of a .pxd file disagree on. Nothing checks any of it at import."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from wheelweld.checking.cython.declarations import Declarations, ExtensionType, Function, Member

_VERSION = re.compile(r"(?:^|_)VERSION(?:_MAJOR|_MINOR|_PATCH)?$")


class Change(NamedTuple):
    """As in: the `subject` "struct Point" has the `detail` "gains the field z"."""

    subject: str
    detail: str


class _Placed(NamedTuple):
    """A member. Its `layout` is its type with the fields of each struct in place of the name."""

    name: str
    type: str
    layout: str

    def is_like(self, other: "_Placed") -> bool:
        return self.type == other.type or self.layout == other.layout


class Release:
    """The declarations of one module, among those of its whole wheel."""

    def __init__(self, own: Declarations, modules: Mapping[str, Declarations]) -> None:
        self.own = own
        ordered = [*modules.values(), own]
        self._types = {name: made for d in ordered for name, made in d.types.items()}
        self._typedefs = {
            name: meaning
            for d in ordered
            for name, meaning in d.typedefs.items()
            if name not in d.headers
        }
        self._structs = {
            name: f"{kind} {{{'; '.join(f'{field.type} .{field.name}' for field in fields)}}}"
            for d in ordered
            for name, (kind, fields) in d.structs.items()
            if name not in d.headers
        }

    def spelled_out(self, written: str) -> str:
        for _ in range(8):
            written = re.sub(r"\w+", lambda word: self._typedefs.get(word[0], word[0]), written)
        return written

    def plain(self, members: list[Member]) -> list[_Placed]:
        types = [self.spelled_out(member.type) for member in members]
        return [_Placed(m.name, t, self._layout(t)) for m, t in zip(members, types, strict=True)]

    def _layout(self, written: str, depth: int = 3) -> str:
        def fields_of(word: re.Match[str]) -> str:
            fields = self._structs.get(word[0]) if depth else None
            return self._layout(self.spelled_out(fields), depth - 1) if fields else word[0]

        return re.sub(r"(?<![.\w])\w+", fields_of, written)

    def fields(self, made: ExtensionType) -> list[_Placed]:
        return self.plain([field for ancestor in self._lineage(made) for field in ancestor.fields])

    def method_table(self, made: ExtensionType) -> list[_Placed]:
        """Those of the bases come first. A method that overrides one keeps its place."""
        table: dict[str, Member] = {}
        for ancestor in self._lineage(made):
            table |= {m.name: m for m in ancestor.methods if m.name not in table}
        return self.plain(list(table.values()))

    def _lineage(self, made: ExtensionType) -> list[ExtensionType]:
        lineage = [made]
        while (base := self._types.get(lineage[0].base or "")) and base not in lineage:
            lineage.insert(0, base)
        return lineage


def layout_changes(
    old: Release, new: Release, header_changed: Callable[[str], bool]
) -> Iterator[Change]:
    """A declaration that is gone breaks nothing by itself: each module has its own copy."""

    def is_fixed_here(name: str) -> bool:
        headers = [h for h in (old.own.headers.get(name), new.own.headers.get(name)) if h]
        return all(map(header_changed, headers))

    for name in filter(is_fixed_here, _in_both(old.own.structs, new.own.structs)):
        (kind, fields), (new_kind, new_fields) = old.own.structs[name], new.own.structs[name]
        compare = _union_change if kind == "union" else _field_change
        if kind != new_kind:
            yield Change(f"{kind} {name}", f"is now a {new_kind}")
        elif detail := compare(old.plain(fields), new.plain(new_fields)):
            yield Change(f"{kind} {name}", detail)
    constants = {
        name: value
        for enum, values in new.own.enums.items()
        if is_fixed_here(enum)
        for name, value in values.items()
    }
    for name in filter(is_fixed_here, old.own.enums):
        if detail := _enum_change(old.own.enums[name], new.own.enums.get(name), constants):
            yield Change(f"enum {name}", detail)
    for name in filter(is_fixed_here, _in_both(old.own.typedefs, new.own.typedefs)):
        was, now = (r.spelled_out(r.own.typedefs[name]) for r in (old, new))
        if was != now:
            yield Change(f"ctypedef {name}", f"was {was} and is {now}")
    for name in _in_both(old.own.types, new.own.types):
        before, after = old.own.types[name], new.own.types[name]
        if detail := _field_change(old.fields(before), new.fields(after)):
            yield Change(f"type {name}", detail)
        if detail := _order_change(old.method_table(before), new.method_table(after), "method"):
            yield Change(f"type {name}", detail)
    for name in _in_both(old.own.functions, new.own.functions):
        if detail := _call_change(old.own.functions[name], new.own.functions[name], old, new):
            yield Change(f"function {name}", detail)


def _in_both(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [name for name in old if name in new]


def _field_change(old: list[_Placed], new: list[_Placed]) -> str | None:
    gained = f"gains the field {new[len(old)].name}" if len(new) > len(old) else None
    return _order_change(old, new, "field") or gained


def _order_change(old: list[_Placed], new: list[_Placed], noun: str) -> str | None:
    """The first member that is not where it was, as it was. One that is only renamed is."""
    places = {member.name: place for place, member in enumerate(new)}
    old_names = {member.name for member in old}
    for place, member in enumerate(old):
        if (moved := places.get(member.name, place)) != place:
            return f"moves the {noun} {member.name} from place {place + 1} to {moved + 1}"
        if place >= len(new) or (member.name not in places and new[place].name in old_names):
            return f"loses the {noun} {member.name}"
        if not member.is_like(new[place]):
            return f"changes the {noun} {member.name} from {member.type} to {new[place].type}"
    return None


def _union_change(old: list[_Placed], new: list[_Placed]) -> str | None:
    """Order means nothing in a union, and a further member of a type that it has adds no size."""
    by_name = {member.name: member for member in new}
    for member in old:
        if not member.is_like(now := by_name.get(member.name, member)):
            return f"changes the field {member.name} from {member.type} to {now.type}"
    if lost := [member.name for member in old if not any(map(member.is_like, new))]:
        return f"loses the field {lost[0]}"
    gained = [member.name for member in new if not any(map(member.is_like, old))]
    return f"gains the field {gained[0]}, which can change its size" if gained else None


def _enum_change(
    old: Mapping[str, int | str],
    new: Mapping[str, int | str] | None,
    constants: Mapping[str, int | str],
) -> str | None:
    for name, value in old.items():
        if constants.get(name, value) != value and not _holds_versions(old):
            return f"changes {name} from {value} to {constants[name]}"
        if new is not None and name not in constants and value not in new.values():
            return f"loses {name}"
    return None


def _holds_versions(enum: Mapping[str, int | str]) -> bool:
    """A constant such as CUDA_VERSION is meant to tell what a module was compiled against."""
    return all(map(_VERSION.search, enum))


def _call_change(was: Function, now: Function, old: Release, new: Release) -> str | None:
    # The caller passes a count with the optional arguments, so more of them may follow.
    optional = [new.spelled_out(written) for written in now.optional[: len(was.optional)]]
    if optional != [old.spelled_out(written) for written in was.optional]:
        return "changes its optional arguments"
    if was.nogil and not now.nogil:
        return "is no longer nogil"
    if was.error == "noexcept" != now.error:
        return "is no longer noexcept"
    # A constant that has another value is reported once, with its enum.
    is_same_constant = was.error_name and was.error_name == now.error_name
    if was.error and now.error not in (None, "noexcept", was.error) and not is_same_constant:
        return f"changes from `{was.error}` to `{now.error}`"
    return None
