"""Test tiers and sample projects. Plain `pytest` runs the tests that belong to no tier."""

import pytest

from support.projects import copy_project
from wheelweld import secrets

collect_ignore = ["frozen", "projects"]

TIERS = {
    "slow": "long runs, and released wheels from the index",
    "torch": "real CPU builds of PyTorch, from conda-forge",
    "docker": "cibuildwheel in a container",
    "wine": "a Windows Python under Wine",
    "oldest": "the oldest dependencies, which `nox -s oldest` installs",
}
# The oldest tier repeats the default one, less these: they are costly, and use no dependency in a
# way that the others do not.
NOT_REPEATED = (
    "tests/building/test_equals_plain_build.py",
    "tests/building/test_mirror.py",
    "tests/building/test_observer.py",
    "tests/docs/",
    "tests/matrix/test_generating.py",
    "tests/matrix/test_selecting.py",
    "tests/matrix/test_size.py",
    "tests/merging/test_advice.py",
    "tests/merging/test_choosing.py",
    "tests/merging/test_extensions.py",
    "tests/merging/test_installers.py",
    "tests/merging/test_libraries.py",
    "tests/merging/test_own_folder.py",
    "tests/merging/test_properties.py",
    "tests/merging/test_python_modules.py",
    "tests/merging/test_selector.py",
    "tests/merging/test_toolkit_libraries.py",
    "tests/merging/test_tools.py",
    "tests/packages/",
    "tests/releasing/test_join.py",
    "tests/releasing/test_provenance.py",
)
# Each is one long test. At the end of a run it would leave the other cores idle.
STARTED_FIRST = ("tests/windows/test_merger_suite.py",)


@pytest.fixture
def sample(tmp_path):
    """`sample(NAME, ...)` is a copy of tests/projects/NAME, with further ones laid over it."""
    return lambda *names: copy_project(tmp_path / "a project", *names)


@pytest.fixture(autouse=True)
def no_secrets_of_other_tests(monkeypatch):
    monkeypatch.setattr(secrets, "_remembered", frozenset())


def pytest_addoption(parser):
    parser.addoption(
        "--tier",
        action="append",
        default=[],
        choices=TIERS,
        help="run this tier instead: " + "; ".join(f"{k} ({v})" for k, v in TIERS.items()),
    )
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--seeds", type=int, default=1, help="runs of each long property test")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("seeded"):
        metafunc.parametrize("seed", range(1, metafunc.config.getoption("--seeds") + 1))


def pytest_collection_modifyitems(config, items):
    wanted = set(config.getoption("--tier") or [None])
    chosen, others = [], []
    for item in items:
        (chosen if wanted & tiers_of(item) else others).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = sorted(chosen, key=lambda item: not item.nodeid.startswith(STARTED_FIRST))


def tiers_of(item):
    """None is the default tier."""
    if not (marker := item.get_closest_marker("tier")):
        return {None} if item.nodeid.startswith(NOT_REPEATED) else {None, "oldest"}
    if (tier := marker.args[0]) not in TIERS:
        raise pytest.UsageError(f"{item.nodeid} names the unknown tier {tier!r}")
    return {tier, "oldest"} if item.get_closest_marker("oldest") else {tier}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"--no-skips forbids this skip: {report.longrepr[-1]}"
    return report
