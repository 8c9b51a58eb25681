"""Other projects' suites, and the failures that are known of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelweld.matrix.modes import ForeignSuite
from wheelweld.testing.programs import NUMBA_CUDA_PLUGIN
from wheelweld.testing.suites import WHOLE_SUITE, Suite, SuiteRun


def foreign_suite(
    name: str, declared: ForeignSuite, arguments: Sequence[str], root: Path, sites: Sequence[Path]
) -> Suite:
    """`arguments` go to pytest. `sites` are the folders in which its tests may be installed."""

    def filled(words: Sequence[str]) -> list[str]:
        return [word.replace("{project}", str(root)) for word in words]

    if declared.command:
        return Suite(name, command=filled(declared.command))
    # From there a test has the same ID in every environment.
    top = declared.tests[0].partition(".")[0]
    site = next((s for s in sites if (s / top).is_dir() or (s / f"{top}.py").exists()), sites[0])
    installed = [f"--rootdir={site}", "-o", "consider_namespace_packages=true", "--pyargs"]
    words = [*installed, *declared.tests, *arguments, *filled(declared.arguments)]
    of_numba_cuda = any(module.startswith("numba.cuda.") for module in declared.tests)
    return Suite(name, words, plugins=[NUMBA_CUDA_PLUGIN] * of_numba_cuda)


@dataclass(frozen=True)
class KnownFailures:
    """What became of a suite's known failures."""

    excused: Mapping[str, str]
    """The tests that failed as expected, and why."""
    now_passing: Sequence[str]
    unmatched: Sequence[str]


def sort_out(run: SuiteRun, reasons: Mapping[str, str]) -> KnownFailures:
    excused: dict[str, str] = {}
    now_passing, unmatched = [], []
    for pattern, reason in reasons.items():
        matched = {test: run.tests[test] for test in filter(_matcher(pattern).search, run.tests)}
        failed = [test for test, outcome in matched.items() if outcome == "failed"]
        # After those, the rest of the suite did not run.
        excused |= dict.fromkeys(
            (t for t in failed if t not in (WHOLE_SUITE, *run.crashed)), reason
        )
        if not matched:
            unmatched.append(pattern)
        elif not failed and "passed" in matched.values():
            now_passing.append(pattern)
    return KnownFailures(excused, now_passing, unmatched)


def _matcher(pattern: str) -> re.Pattern[str]:
    """Whole parts of an ID, with `*` for any text. Brackets are a test's parameters, not a set."""
    text = ".*".join(map(re.escape, pattern.split("*")))
    return re.compile(rf"(^|/|::){text}($|/|::|\[)")
