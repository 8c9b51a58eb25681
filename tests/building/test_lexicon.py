"""Cython's scanner is the same machine, whether it makes its tables or wheelweld does."""

from types import SimpleNamespace

from Cython.Compiler import Lexicon

from wheelweld.building.steps import lexicon


def described(machine):
    """Each state, numbered in the order in which a walk from the initial ones meets it."""
    states = [state for _, state in sorted(machine.initial_states.items())]
    numbers = {id(state): number for number, state in enumerate(states)}
    for state in states:
        moves = {event: to for event, to in sorted(state.items()) if isinstance(to, dict)}
        for following in moves.values():
            if id(following) not in numbers:
                numbers[id(following)] = len(states)
                states.append(following)
        yield repr(state["action"]), {event: numbers[id(to)] for event, to in moves.items()}


def test_the_tables_are_cythons_own():
    ours = SimpleNamespace(**vars(Lexicon))
    lexicon.wrap(ours)
    assert ours.make_lexicon is not Lexicon.make_lexicon

    quick, plain = ours.make_lexicon().machine, Lexicon.make_lexicon().machine

    pairs = zip(described(quick), described(plain), strict=True)
    assert [number for number, (a, b) in enumerate(pairs) if a != b] == []
    assert any("é" in state for state in quick.states)
