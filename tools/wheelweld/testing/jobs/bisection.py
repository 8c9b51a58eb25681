"""The smallest sets of changes that break some tests, in few reruns. Runs nothing itself."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

Test = TypeVar("Test")
Names = frozenset[str]


class Bisection(Generic[Test]):
    """`rerun(changes, tests)` gives those of `tests` that fail with just these changes made.

    It gives None if something else breaks first. Like a commit that `git bisect` skips, such a
    mixture says nothing.
    """

    def __init__(
        self,
        steps: Sequence[Names],
        failing: frozenset[Test],
        rerun: Callable[[Names, frozenset[Test]], frozenset[Test] | None],
    ) -> None:
        self._steps, self._open, self._rerun = list(steps), failing, rerun
        self._seen: dict[Names, frozenset[Test] | None] = {_union(steps): failing}

    def culprits(self) -> Iterator[tuple[Names, frozenset[Test]]]:
        """Each set of changes and the tests that it breaks. The set is empty if none is needed."""
        while self._open:
            changes = self._smallest()
            broken = self._broken_by(changes) or frozenset()
            yield changes, broken
            self._open -= broken

    def _smallest(self) -> Names:
        needed, candidates = Names(), self._steps
        while candidates:
            good, bad = self._narrow(needed, candidates)
            if good == 0 and self._broken_by(needed):
                break
            needed |= self._fewest(candidates[good:bad], needed | _union(candidates[:good]))
            candidates = candidates[:good]
            # If it passes, what was found breaks a test only together with an earlier step.
            if self._broken_by(needed):
                break
        return needed

    def _narrow(self, needed: Names, candidates: Sequence[Names]) -> tuple[int, int]:
        """With `needed`, the most candidates that are harmless and the fewest that break a test."""
        good, bad, skipped = 0, len(candidates), set()
        while untried := [count for count in range(good + 1, bad) if count not in skipped]:
            count = untried[len(untried) // 2]
            broken = self._broken_by(needed | _union(candidates[:count]))
            if broken is None:
                skipped.add(count)
            elif broken:
                bad = count
            else:
                good = count
        return good, bad

    def _fewest(self, steps: Sequence[Names], context: Names) -> Names:
        """There are several `steps` only where no mixture that ends among them could be judged."""
        for step in steps:
            if self._broken_by(context | step):
                return step
        for step in steps:
            rest = [other for other in steps if other != step]
            if rest and self._broken_by(context | _union(rest)):
                steps = rest
        return _union(steps)

    def _broken_by(self, changes: Names) -> frozenset[Test] | None:
        if changes not in self._seen:
            self._seen[changes] = self._rerun(changes, self._open)
        broken = self._seen[changes]
        return broken and broken & self._open


def _union(steps: Sequence[Names]) -> Names:
    return Names().union(*steps)
