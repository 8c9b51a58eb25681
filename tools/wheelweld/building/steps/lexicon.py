"""Making the tables of Cython's scanner, the same ones, in a third of the time and half the memory.

At every start, Cython enters 150,000 letters beyond ASCII into each of ten states, one by one. To
the scanner they are of two kinds: those that may begin a name, and those that may only go on with
one. So it is given one letter of each kind, and the others are then sent where that one leads.
"""

from __future__ import annotations

import re
from itertools import chain
from types import FunctionType
from typing import Any

# Each names two strings of the module: `..._any` has single letters, `..._range` firsts and lasts.
_KINDS = ("unicode_start_ch", "unicode_continuation_ch")
_ASCII = re.compile(r"[\0-\x7f]")


def wrap(lexicon: Any) -> None:
    make, names = lexicon.make_lexicon, vars(lexicon)
    if isinstance(make, FunctionType) and all(f"{kind}_range" in names for kind in _KINDS):
        lexicon.make_lexicon = lambda: _make_quickly(make, dict(names))


def _make_quickly(make: FunctionType, names: dict[str, Any]) -> Any:
    kinds = [_keep_one_letter(names, kind) for kind in _KINDS]
    made = FunctionType(make.__code__, names)()
    tables: dict[tuple[int, ...], dict[str, Any]] = {}
    for state in made.machine.states:
        leads_to = [state.get(letters[0]) for letters in kinds]
        if (key := tuple(map(id, leads_to))) not in tables:
            tables[key] = {}
            for letters, following in zip(kinds, leads_to):  # noqa: B905 (Python 3.9)
                tables[key].update(dict.fromkeys(letters if following else "", following))
        own = state.copy()
        state.clear()  # an empty dict copies another's table in one piece
        state.update(tables[key])
        state.update(own)
    return made


def _keep_one_letter(names: dict[str, Any], kind: str) -> str:
    """Returns all the letters beyond ASCII. The first stays in `names`."""
    ends = [*map(ord, names[f"{kind}_range"])]
    ranges = (range(ends[place], ends[place + 1] + 1) for place in range(0, len(ends), 2))
    letters = names[f"{kind}_any"] + "".join(map(chr, chain.from_iterable(ranges)))
    others = _ASCII.sub("", letters)
    names[f"{kind}_any"], names[f"{kind}_range"] = "".join(_ASCII.findall(letters)), others[0] * 2
    return others
