"""Test tiers and sample projects. Plain `pytest` runs the tests that belong to no tier."""

import pytest

from support.projects import copy_project

collect_ignore = ["frozen", "projects"]

TIERS = {
    "slow": "long runs, and released wheels from the index",
    "torch": "real CPU builds of PyTorch, from conda-forge",
    "docker": "cibuildwheel in a container",
    "wine": "a Windows Python under Wine",
}


@pytest.fixture
def sample(tmp_path):
    """`sample(NAME, ...)` is a copy of tests/projects/NAME, with further ones laid over it."""
    return lambda *names: copy_project(tmp_path / "a project", *names)


def pytest_addoption(parser):
    parser.addoption(
        "--tier",
        action="append",
        default=[],
        choices=TIERS,
        help="run this tier instead: " + "; ".join(f"{k} ({v})" for k, v in TIERS.items()),
    )
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("--tier") or [None]
    chosen, others = [], []
    for item in items:
        marker = item.get_closest_marker("tier")
        tier = marker.args[0] if marker else None
        if marker and tier not in TIERS:
            raise pytest.UsageError(f"{item.nodeid} names the unknown tier {tier!r}")
        (chosen if tier in wanted else others).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = chosen


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"--no-skips forbids this skip: {report.longrepr[-1]}"
    return report
