"""The shortcuts in Cython's start leave it as it would be."""

import subprocess
import sys

import pytest

from support.cache import download_wheel
from wheelweld.buildhooks.adapters import CYTHON

COMPARE = """
import sys
sys.path[:0] = sys.argv[1:]
from wheelweld.buildhooks.cython import quick_start
quick_start.attach()
from Cython.Compiler.Lexicon import make_lexicon
from Cython.Tempita import Template

ours, theirs = make_lexicon().machine, make_lexicon.__wrapped__().machine
assert ours.initial_states.keys() == theirs.initial_states.keys()
to_visit = [(state, theirs.initial_states[name]) for name, state in ours.initial_states.items()]
visited = set()
while to_visit:
    our, their = to_visit.pop()
    if our is None or their is None:
        assert our is their
    elif (id(our), id(their)) not in visited:
        visited.add((id(our), id(their)))
        assert repr(our["action"]) == repr(their["action"])
        events = (our.keys() | their.keys()) - {"action", "number"}
        steps = ((our.get(e, our["else"]), their.get(e, their["else"])) for e in events)
        to_visit += {(id(a), id(b)): (a, b) for a, b in steps}.values()
assert len(visited) >= len(theirs.states)

assert Template._eval.__wrapped__
template = Template("{{py: b = a + 1}}{{ b }}")
assert [template.substitute(a=a) for a in (1, 2)] == ["2", "3"]

from Cython.Compiler.Code import UtilityCode
from wheelweld.buildhooks.cython import utility_code

cached = UtilityCode._utility_cache
before = {*cached}
utility_code.parse_ahead("a fresh Cython")
utility_code.hand_over("one that a build script has changed")
assert {*cached} == before
utility_code.hand_over("a fresh Cython")
ours = {file: cached.pop(file) for file in {*cached} - before}
assert "Coroutine.c" in ours
assert ours == {file: UtilityCode.load_utilities_from_file(file) for file in ours}
"""


def test_the_lexicon_templates_and_utility_code_are_cythons_own():
    subprocess.run([sys.executable, "-c", COMPARE], check=True)


@pytest.mark.tier("slow")
@pytest.mark.parametrize("minor", range(CYTHON.oldest_tested[1], CYTHON.newest_tested[1] + 1))
def test_in_each_tested_release(minor, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", download_wheel(f"cython==3.{minor}.*"), tmp_path],
        check=True,
    )
    subprocess.run([sys.executable, "-c", COMPARE, tmp_path], check=True)
