"""A matrix that is too large is refused before it is planned, with advice that applies."""

import pytest
import yaml

from wheelweld.matrix import planning

ONE_JOB = {"PLATFORM": "linux-64", "PY_VER": "3.12", "CUDA_VER": "13.0.2"}
PLATFORMS = {"PLATFORM": ["linux-64", "win-64"]}


def declare(*sizes, more=None, **block):
    axes = {f"K{number}": list(range(size)) for number, size in enumerate(sizes)}
    axes = ONE_JOB | axes | (more or {})
    return yaml.safe_dump({"workflows": {"pull-request": {"axes": axes, **block}}})


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ([80] * 4, "the pairs of K0 and K1 alone make more than 256 jobs"),
        ([2, 2000, 2000], "the pairs of K1 and K2 alone"),
        ([3] * 100, "100 axes with more than one value, and the limit is 32"),
        ([1] * 1000, "1003 keys, and the limit is 200"),
    ],
)
def test_it_is_refused_with_no_search(matrix, monkeypatch, sizes, cause):
    monkeypatch.delattr(planning, "cover_pairs")
    error = matrix(declare(*sizes)).error
    assert cause in error
    assert not any(useless in error for useless in ("cover: pairs", "--platform", "--mode"))


def test_pairs_that_are_excluded_take_no_room(matrix):
    exclude = [{"K0": 0, "reason": "x"}]
    assert len(matrix(declare(17, 16, exclude=exclude)).jobs) == 256


def test_the_advice_is_what_cures_it(matrix):
    assert "cover: pairs" in matrix(declare(7, 7, 7, cover="all")).error
    assert matrix(declare(7, 7, 7)).jobs
    assert "fix: give K0 or K1 fewer values\n" in matrix(declare(20, 20, cover="all")).error

    split = declare(200, more=PLATFORMS)
    assert "one --platform at a time" in matrix(split).error
    assert len(matrix(split, "--platform=win-64").jobs) == 200


@pytest.mark.tier("slow")
def test_the_search_gives_up_once_it_is_far_past_the_limit(matrix):
    assert "these axes make more than 256 jobs" in matrix(declare(*[16] * 8)).error
