"""One table for a night's jobs: newly broken with their culprits, still broken, and fixed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wheelweld.testing.jobs.blame import Change

_STATES = ("newly broken", "still broken", "flaky", "no result", "fixed")


@dataclass
class Row:
    state: str
    cause: str
    jobs: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)


def night_rows(results: Iterable[Mapping[str, Any]], absent: Sequence[str] = ()) -> list[Row]:
    """`results` are the jobs as `run --json` gives them, and `absent` those that left none."""
    rows: dict[object, Row] = {}
    olds: defaultdict[object, set[str]] = defaultdict(set)
    for result in results:
        for state, cause, changes, tests in _findings(result):
            # Jobs of different Pythons come to one release from different ones.
            key = (state, cause, *((change["package"], change["new"]) for change in changes))
            row = rows.setdefault(key, Row(state, cause))
            row.jobs = list(dict.fromkeys([*row.jobs, result["id"]]))
            row.tests = sorted(
                {*row.tests, *(f"{t['suite']}: {t['test']}" for t in tests if t["suite"])}
            )
            described = []
            for change in changes:
                old = olds[key, change["package"]]
                if change["old"]:
                    old.add(change["old"])
                described.append(
                    Change(change["package"], " or ".join(sorted(old)) or None, change["new"])
                )
            row.cause = " and ".join(map(str, described)) or cause
    if absent:
        rows["no result"] = Row("no result", "the job did not finish", list(absent))
    return sorted(rows.values(), key=lambda row: _STATES.index(row.state))


def _findings(result: Mapping[str, Any]) -> Iterator[tuple[str, str, Sequence[Any], Sequence[Any]]]:
    """The state, a cause as text or as changes, and the tests, for each row that has the job."""
    was_broken = result["earlier"] == "failed"
    if result["ok"]:
        if was_broken:
            yield "fixed", "", (), ()
        return
    state = "still broken" if was_broken else "newly broken"
    for culprit in result["culprits"]:
        yield state, "", culprit["changes"], culprit["tests"]
    if result["flaky"]:
        yield "flaky", "failed, then passed in the same environment", (), result["flaky"]
    if result["unexplained"]:
        others = (str(Change(c["package"], c["old"], c["new"])) for c in result["other_changes"])
        yield state, "; ".join(["no package is to blame", *others]), (), result["unexplained"]
    if not (result["culprits"] or result["flaky"] or result["unexplained"]):
        yield (
            state,
            " ".join(result["error"].split("\n  fix: ")[0].split()),
            (),
            result["failed_tests"],
        )
