"""A small set of jobs in which every allowed pair of values meets."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice, product
from random import Random

from wheelweld.matrix.keys import Values
from wheelweld.matrix.rules import Axes
from wheelweld.matrix.space import Setting, Space

Pair = tuple[Setting, Setting]

# The effort is counted in jobs tried, never in seconds, so that every machine gives one answer.
_CANDIDATES_PER_JOB = 8
_CANDIDATES_IN_ALL = 2500


def cover_pairs(
    axes: Axes, space: Space, required: Sequence[Space], most: int
) -> list[dict[str, str]]:
    """One job from each of `required`, in order, then jobs of `space` until all pairs have met.

    At least two of `axes` must have more than one value. Gives up, with no jobs, once it is
    far past `most`.
    """
    pairs = _allowed_pairs(axes, space)
    # Two axes' pairs never share a job.
    fewest = max(Counter((a[0], b[0]) for a, b in pairs).values(), default=0)
    hopeless = most * 5 // 4  # dropping the spare jobs saves far less than that
    random, effort = Random(0), 0
    attempts: list[list[dict[str, str]]] = []
    while not attempts or (effort < _CANDIDATES_IN_ALL and len(attempts[-1]) > fewest):
        jobs = list(islice(_Greedy(pairs, random).cover(space, required), hopeless))
        if len(jobs) == hopeless:
            return min(attempts, key=len, default=[])
        effort += len(jobs) * _CANDIDATES_PER_JOB
        attempts.append(_without_spare_jobs(jobs, pairs, keep=len(required)))
    return min(attempts, key=len)


def _allowed_pairs(axes: Axes, space: Space) -> list[Pair]:
    varying = [[(key, v) for v in values] for key, values in axes.items() if len(values) > 1]
    pairs = (pair for one, other in combinations(varying, 2) for pair in product(one, other))
    return [pair for pair in pairs if space.allows(pair)]


class _Greedy:
    """Adds, of a few candidates, the job that makes the most new pairs meet."""

    def __init__(self, pairs: Iterable[Pair], random: Random) -> None:
        # Only `random()` is promised to give the same numbers in every version of Python.
        self._chance = random.random
        self._unmet: dict[Setting, set[Setting]] = {}
        for one, other in pairs:
            self._unmet.setdefault(one, set()).add(other)
            self._unmet.setdefault(other, set()).add(one)

    def cover(self, space: Space, required: Sequence[Space]) -> Iterator[dict[str, str]]:
        for choices in required:
            yield self._take(choices, ())
        while any(self._unmet.values()):
            yield self._take(space, self._hardest_pair())

    def _hardest_pair(self) -> Pair:
        one = max(self._unmet, key=self._urgency)
        return one, max(sorted(self._unmet[one]), key=self._urgency)

    def _urgency(self, setting: Setting) -> float:
        return len(self._unmet.get(setting, ())) + self._chance()

    def _take(self, space: Space, given: Iterable[Setting]) -> dict[str, str]:
        candidates = [
            next(space.jobs(given, sorted(space.keys, key=lambda _: self._chance()), self._prefer))
            for _ in range(_CANDIDATES_PER_JOB)
        ]
        job = max(candidates, key=lambda job: sum(self._gain(one, job) for one in job.items()))
        for setting in job.items():
            self._unmet.get(setting, set()).difference_update(job.items())
        return job

    def _prefer(self, key: str, values: list[str], chosen: Values) -> list[str]:
        return sorted(
            values, key=lambda v: (-self._gain((key, v), chosen), -self._urgency((key, v)))
        )

    def _gain(self, setting: Setting, job: Values) -> int:
        return len(self._unmet.get(setting, set()).intersection(job.items()))


def _without_spare_jobs(
    jobs: list[dict[str, str]], pairs: list[Pair], keep: int
) -> list[dict[str, str]]:
    """Drop the early jobs whose pairs have all met again in later ones."""
    wanted = set(map(frozenset, pairs))
    pairs_of = [wanted.intersection(map(frozenset, combinations(job.items(), 2))) for job in jobs]
    meetings = Counter(pair for met in pairs_of for pair in met)
    needed = jobs[:keep]
    for job, met in zip(jobs[keep:], pairs_of[keep:], strict=True):
        if all(meetings[pair] > 1 for pair in met):
            meetings.subtract(met)
        else:
            needed.append(job)
    return needed
