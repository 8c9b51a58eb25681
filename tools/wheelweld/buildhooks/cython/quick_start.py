"""Two shortcuts that halve the time that Cython takes to import, and leave it as it would be."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import CodeType

from .. import adapters
from ..adapters import CharacterClass, LexiconState


def attach() -> None:
    adapters.hook_lexicon(_make_lexicon)
    adapters.hook_template_code(_compiled)


def _make_lexicon(
    classes: list[CharacterClass], make: Callable[[list[CharacterClass]], list[LexiconState]]
) -> None:
    """Cython adds each of 150,000 Unicode letters to each state in turn. Here they are copied.

    One letter of each class stands for the others while Cython makes the states.
    """
    members = [_members(one) for one in classes]
    others = [[character for character in some if not character.isascii()] for some in members]
    reduced = [
        CharacterClass("".join(filter(str.isascii, some)), wide[0] * 2)
        for some, wide in zip(members, others)  # noqa: B905 (Python 3.9)
    ]
    tables: dict[tuple[int, ...], LexiconState] = {}
    for state in make(reduced):
        targets = [state.get(wide[0]) for wide in others]
        if not any(targets):
            continue
        if (key := tuple(map(id, targets))) not in tables:
            tables[key] = {}
            for wide, target in zip(others, targets):  # noqa: B905
                tables[key].update(dict.fromkeys(wide if target else (), target))
        own = dict(state)
        state.clear()  # an empty dict takes a whole table at once
        state.update(tables[key])
        state.update(own)


def _members(characters: CharacterClass) -> list[str]:
    members, bounds = list(characters.singles), [*map(ord, characters.ranges)]
    for place in range(0, len(bounds), 2):
        members += map(chr, range(bounds[place], bounds[place + 1] + 1))
    return members


@cache
def _compiled(code: str, mode: str) -> CodeType | str:
    """Cython fills in one template hundreds of times, and would compile its code each time."""
    try:
        return compile(code.lstrip(" \t") if mode == "eval" else code, "<string>", mode, 0, True)
    except SyntaxError:
        return code  # Cython reports it
