"""Refusing a matrix that is too large, before the time goes into planning it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product
from math import prod

from wheelweld.errors import WheelweldError
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.model import Block
from wheelweld.matrix.space import Space

GITHUB_JOB_LIMIT = 256
MOST_JOBS = 10_000  # far more than any filter could bring down to what GitHub takes
MOST_VARYING_AXES = 32
_MOST_KEYS = 200  # the search goes one call deeper for each
_FILTERS = {"PLATFORM": "--platform", "MODE": "--mode"}


@dataclass(frozen=True)
class Room:
    """How many jobs may be left, once filters have narrowed the keys `filtered`."""

    jobs: int = MOST_JOBS
    filtered: Collection[str] = ()

    def for_block(self, block: Block) -> int:
        slices = prod(len(block.axes[key]) for key in self.filtered if key in block.axes)
        return min(self.jobs * slices, MOST_JOBS)


ANY_ROOM = Room()


def require_few_axes(block: Block) -> None:
    keys = {*block.axes, *(key for row in block.rows for key in row.values)}
    for count, most, what in (
        (len(block.varying), MOST_VARYING_AXES, "axes with more than one value"),
        (len(keys), _MOST_KEYS, "keys"),
    ):
        if count > most:
            raise block.place.error(
                f"this block has {count} {what}, and the limit is {most}",
                "put those that need not meet into blocks of their own",
            )


def require_room_for_pairs(block: Block, space: Space, most: int) -> None:
    """Two axes' pairs never share a job, so they alone can show that there is no room."""
    for one, other in combinations(_longest_first(block), 2):
        ones, others = ([(key, value) for value in block.axes[key]] for key in (one, other))
        allowed = filter(space.allows, product(ones, others))
        if len(ones) * len(others) > most and next(islice(allowed, most, None), None):
            raise too_many(block, most, f"the pairs of {one} and {other} alone")


def too_many(block: Block, most: int, what: str = "these axes") -> WheelweldError:
    fixes = list(_smaller(block))
    pairs = _fewest_for_pairs(block)
    for key in _FILTERS:
        can_narrow = key in block.varying and not block.every_combination
        if can_narrow and GITHUB_JOB_LIMIT < pairs <= GITHUB_JOB_LIMIT * len(block.axes[key]):
            fixes.append(f"list one {_FILTERS[key]} at a time")
    return block.place.error(
        f"{what} make more than {most} jobs, and GitHub takes {GITHUB_JOB_LIMIT}",
        ", or ".join(fixes),
    )


def advice_for(jobs: Sequence[Job], blocks: Sequence[Block]) -> str:
    """What would bring these `jobs` of `blocks` down to what GitHub takes."""
    place, count = Counter(id(job.place) for job in jobs).most_common(1)[0]
    largest = [block for block in blocks if id(block.place) == place and count > 1]
    fixes = [fix for block in largest for fix in _smaller(block)]
    for key, option in _FILTERS.items():
        if max(Counter(job[key] for job in jobs).values()) <= GITHUB_JOB_LIMIT:
            fixes.append(f"list one {option} at a time")
    if count <= GITHUB_JOB_LIMIT:
        fixes.append("move some jobs to another workflow")
    return ", or ".join(fixes)


def _smaller(block: Block) -> Iterator[str]:
    pairs_may_fit = len(block.varying) > 2 and _fewest_for_pairs(block) <= GITHUB_JOB_LIMIT
    if block.every_combination and pairs_may_fit:
        yield "write `cover: pairs`"
    yield f"give {' or '.join(_longest_first(block)[:2])} fewer values"


def _longest_first(block: Block) -> list[str]:
    return sorted(block.varying, key=lambda key: -len(block.axes[key]))


def _fewest_for_pairs(block: Block) -> int:
    return prod(len(block.axes[key]) for key in _longest_first(block)[:2])
