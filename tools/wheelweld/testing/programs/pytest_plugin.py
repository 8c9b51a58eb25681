"""Tell wheelweld what became of each test, as it happens.

A JUnit file has no IDs, no markers and no deselected tests, and a crash leaves none.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

# A pytest that a test starts is no part of the suite.
_FOLDER = None if "PYTEST_CURRENT_TEST" in os.environ else os.environ.get("WHEELWELD_TEST_EVENTS")


def _tell(event: str, test: str) -> None:
    if _FOLDER:
        # A file for each process, as xdist's workers write at the same time.
        with Path(_FOLDER, f"{os.getpid()}.jsonl").open("a", encoding="utf-8") as events:
            print(json.dumps([event, test]), file=events)


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Iterator[None]:
    collected = list(items)
    yield
    for item in collected:
        if item.get_closest_marker("gpu"):
            _tell("needs-gpu", item.nodeid)


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if not report.passed:
        _tell(report.outcome, report.nodeid)


def pytest_runtest_logstart(nodeid: str) -> None:
    _tell("started", nodeid)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    is_subtest = hasattr(report, "context")
    if report.failed or (not is_subtest and (report.when == "call" or report.skipped)):
        _tell(report.outcome, report.nodeid)
