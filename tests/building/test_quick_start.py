"""The shortcuts in Cython leave it, and the code that it generates, as they would be."""

import subprocess
import sys

import pytest

from support.cache import download_wheel
from support.projects import write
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


# Cythonizes a module in a new process: with no hook, and then with each .pxd parsed ahead.
COMPARE_CODE = """
import os, pathlib, pickle, sys
sys.path[:0] = sys.argv[1:]
from Cython.Compiler import Main, Options
from wheelweld.buildhooks import adapters

def options():
    return Options.CompilationOptions(Options.default_options, cplus=True, language_level=3)

def generated(after=lambda: None):
    if not os.fork():
        errors = Main.compile("module.pyx", options()).num_errors
        after()
        os._exit(errors)
    assert os.wait()[1] == 0
    return pathlib.Path("module.cpp").read_text()

def save_met():
    pathlib.Path("met").write_bytes(pickle.dumps(met))

def load_met():
    return pickle.loads(pathlib.Path("met").read_bytes())

stock, met, trees = generated(), [], {}
adapters.hook_pxd_parsing(lambda parse: met.append(parse) or trees.pop(parse, None))
generated(save_met)
trees |= {parse: adapters.parse_pxd(parse, options()) for parse in load_met()}
assert len(trees) > 30 and all(trees.values())
assert generated(save_met) == stock
assert load_met() == [*trees]

before = dict(vars(Options))
with adapters.using_global_options({"docstrings": False, "old_style_globals": True}):
    assert adapters.parse_pxd(load_met()[0], options()) is None
assert vars(Options) == before
"""
# Between them they have inline functions, decorators, templates, fused types and directives.
MODULE = """
cimport cpython, cpython.array, cpython.datetime, cpython.time, cpython.complex
from libc cimport math, stdint, stdio
from libcpp cimport algorithm, atomic, map, memory, string, vector
cimport own

cdef vector.vector[double] roots = [math.sqrt(own.twice(2.0)), own.Kind.SECOND]
now = cpython.time.time(), cpython.datetime.date_new(2000, 1, own.twice(1))
"""
OWN = """
# cython: cdivision=True
cimport cython

cdef enum Kind:
    FIRST = 1 << 2
    SECOND = FIRST + 2 * 3

@cython.overflowcheck(True)
cdef inline cython.numeric twice(cython.numeric value):
    with cython.boundscheck(False):
        return value * 4 / 2 if value not in (7, 8) else value
"""


@pytest.fixture
def compare(tmp_path):
    def compare(*search_path):
        write(tmp_path, {"module.pyx": MODULE, "own.pxd": OWN})
        for program in (COMPARE, COMPARE_CODE):
            subprocess.run([sys.executable, "-c", program, *search_path], cwd=tmp_path, check=True)

    return compare


def test_the_lexicon_templates_utility_code_and_pxd_trees_are_cythons_own(compare):
    compare()


@pytest.mark.tier("slow")
@pytest.mark.parametrize("minor", range(CYTHON.oldest_tested[1], CYTHON.newest_tested[1] + 1))
def test_in_each_tested_release(minor, compare, tmp_path):
    wheel, unpacked = download_wheel(f"cython==3.{minor}.*"), tmp_path / "cython"
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, unpacked], check=True)
    compare(unpacked)
