"""The jobs that some axes and rules allow, searched without listing them.

Ten axes make millions of combinations. Each axis keeps a bit mask of the values that are still
open, and every choice narrows the others through the rules.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from wheelweld.matrix.keys import ABSENT, Values
from wheelweld.matrix.rules import Axes, Rule

Setting = tuple[str, str]
"""A key and its value."""

Preference = Callable[[str, list[str], Values], list[str]]
"""Orders the open values of a key, best first, given the choices so far."""

_Masks = dict[str, int]


class Space:
    def __init__(self, axes: Axes, rules: Iterable[Rule]) -> None:
        rules = list(rules)
        self.keys = list(axes)
        self._axes: Axes = {key: [ABSENT] for rule in rules for key in rule.keys} | dict(axes)
        self._tables = [_Table(rule, self._axes) for rule in rules]
        self._tables_of = {
            key: [table for table in self._tables if key in table.keys] for key in self._axes
        }
        self._allows = cache(self._search)
        self._concerned = cache(self._tables_concerned)
        everything = {key: (1 << len(values)) - 1 for key, values in self._axes.items()}
        self._open = self._narrow(everything, self._tables)

    def jobs(
        self,
        given: Iterable[Setting] = (),
        order: Sequence[str] | None = None,
        prefer: Preference | None = None,
    ) -> Iterator[dict[str, str]]:
        """Every allowed job that has the `given` settings, deciding the keys in `order`."""
        masks, chosen = self._open, dict(given)
        for key, value in chosen.items():
            masks = masks and self._choose(masks, key, value)
        if masks:
            keys = self.keys if order is None else order
            undecided = [key for key in keys if key not in chosen]
            yield from self._complete(masks, chosen, undecided, prefer)

    def allows(self, given: Iterable[Setting]) -> bool:
        """Whether some job has the `given` settings. Keys that no rule names have no say."""
        return self._allows(frozenset(one for one in given if self._tables_of[one[0]]))

    def _search(self, given: Iterable[Setting]) -> bool:
        open_to_rules = (key for key in self.keys if self._tables_of[key])
        order = sorted(open_to_rules, key=lambda key: -len(self._tables_of[key]))
        return next(self.jobs(given, order), None) is not None

    def _complete(
        self, masks: _Masks, chosen: dict[str, str], undecided: list[str], prefer: Preference | None
    ) -> Iterator[dict[str, str]]:
        if not undecided:
            yield chosen
            return
        key, *rest = undecided
        values = [value for bit, value in enumerate(self._axes[key]) if masks[key] >> bit & 1]
        if prefer and len(values) > 1:
            values = prefer(key, values, chosen)
        for value in values:
            if narrowed := self._choose(masks, key, value):
                found = False
                for job in self._complete(narrowed, chosen | {key: value}, rest, prefer):
                    found = True
                    yield job
                if not found and not self._tables_of[key]:
                    return

    def _choose(self, masks: _Masks, key: str, value: str) -> _Masks | None:
        bit = 1 << self._axes[key].index(value)
        if masks[key] == bit:
            return masks
        if not masks[key] & bit:
            return None
        return self._narrow(masks | {key: bit}, self._concerned(key, bit))

    def _tables_concerned(self, key: str, mask: int) -> list["_Table"]:
        return [table for table in self._tables_of[key] if mask & ~table.harmless[key]]

    def _narrow(self, masks: _Masks, tables: Iterable["_Table"]) -> _Masks | None:
        """Close every value that some rule can no longer allow. None if a key has none left."""
        pending = dict.fromkeys(tables)
        while pending:
            table, _ = pending.popitem()
            supported = table.supported(tuple([masks[key] for key in table.keys]))
            for key, mask in zip(table.keys, supported, strict=True):
                if not mask:
                    return None
                if mask != masks[key]:
                    masks[key] = mask
                    pending |= dict.fromkeys(self._concerned(key, mask))
        return masks


class _Table:
    """A rule's boxes as bit masks."""

    def __init__(self, rule: Rule, axes: Axes) -> None:
        self.keys = tuple(rule.keys)
        self._boxes = [
            [
                sum(1 << bit for bit, v in enumerate(axes[key]) if key not in box or v in box[key])
                for key in self.keys
            ]
            for box in rule.boxes(axes)
        ]
        # The values that keep the rule whatever the other keys have, as most do for an exclusion.
        self.harmless = dict.fromkeys(self.keys, 0)
        for box in self._boxes:
            sides = dict(zip(self.keys, box, strict=True))
            cut = [key for key, side in sides.items() if side.bit_count() < len(axes[key])]
            if len(cut) == 1:
                self.harmless[cut[0]] |= sides[cut[0]]
        self.supported = cache(self._supported)

    def _supported(self, masks: tuple[int, ...]) -> tuple[int, ...]:
        supported = [0] * len(masks)
        for box in self._boxes:
            overlap = [side & mask for side, mask in zip(box, masks, strict=True)]
            if all(overlap):
                supported = [old | new for old, new in zip(supported, overlap, strict=True)]
        return tuple(supported)
