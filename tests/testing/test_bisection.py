"""The search for culprits, on models of what breaks."""

import random

import pytest

from wheelweld.testing.jobs.bisection import Bisection
from wheelweld.testing.jobs.blame import steps_between
from wheelweld.testing.jobs.lock import Lock, Locked

NAMES = [f"p{number:02}" for number in range(20)]
ALONE = [frozenset([name]) for name in NAMES]


def search(causes, steps=ALONE, unusable=lambda changes: False):
    """`causes` has, for each test, the changes that break it together."""
    tried = []

    def rerun(changes, tests):
        tried.append(changes)
        if not unusable(changes):
            return frozenset(test for test in tests if set(causes[test]) <= changes)
        return None

    found = Bisection(steps, frozenset(causes), rerun).culprits()
    return {test: set(changes) for changes, tests in found for test in tests}, tried


def test_one_of_twenty_changes_takes_about_five_reruns():
    reruns = []
    for name in NAMES:
        found, tried = search({"test": [name]})
        assert found == {"test": {name}}
        reruns.append(len(tried))
    assert max(reruns) <= 6
    assert sum(reruns) / len(reruns) < 5.5


@pytest.mark.parametrize("seed", range(40))
def test_each_test_gets_exactly_the_changes_that_break_it(seed):
    chance = random.Random(seed)
    causes = {test: set(chance.sample(NAMES, chance.randint(0, 3))) for test in "abc"}
    assert search(causes)[0] == causes


@pytest.mark.parametrize("cause", [["p01"], ["p08"], ["p18"], ["p04", "p12"]])
def test_two_packages_that_cannot_be_parted_and_do_not_say_so(cause):
    found, _ = search({"test": cause}, unusable=lambda made: ("p04" in made) != ("p12" in made))
    assert found == {"test": set(cause)}


def lock(**packages):
    locked = {name: Locked({"version": v}, requires) for name, (v, *requires) in packages.items()}
    return Lock("3.12", locked, {})


def test_requirements_tie_packages_together():
    old = lock(jit=["1", "llvm==1"], llvm=["1"], app=["1", "gone"], gone=["1"], lib=["1"], z=["1"])
    new = lock(
        jit=["2", "llvm==2"], llvm=["2"], app=["2", "lib>=2"], lib=["2"], z=["2", "n"], n=["1"]
    )
    steps = [" ".join(sorted(step)) for step in steps_between(old, new, first=["z"])]
    assert steps == ["n", "n z", "lib", "app lib", "jit llvm", "app gone lib"]
