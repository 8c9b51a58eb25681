"""Running a suite of tests in a testbed, and what became of each test."""

import json
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from wheelweld.config.project import Package
from wheelweld.config.settings import key_error
from wheelweld.environments.scratch import scratch_folder
from wheelweld.testing.programs import PYTEST_PLUGIN
from wheelweld.testing.testbed import Testbed

_PLUGIN_NAME = "_wheelweld_pytest"
_NO_TESTS_COLLECTED = 5


@dataclass(frozen=True)
class Suite:
    name: str
    arguments: Sequence[str | Path]
    """For pytest. With none, there is nothing to run."""


@dataclass(frozen=True)
class SuiteRun:
    name: str
    status: int
    tests: Mapping[str, str]
    """By ID: passed, failed or skipped. A module that fails or skips on import counts as one."""
    selected: Set[str] = frozenset()
    needing_gpu: Set[str] = frozenset()
    """Deselected ones too."""

    @property
    def counts(self) -> Counter[str]:
        return Counter(self.tests.values())

    @property
    def verdict(self) -> str:
        """failed, passed, skipped if all were, or none."""
        if self.status not in (0, _NO_TESTS_COLLECTED):
            return "failed"
        return next((v for v in ("failed", "passed", "skipped") if self.counts[v]), "none")


def suite_of(package: Package, arguments: Sequence[str] = ()) -> Suite:
    """The package's own tests. `arguments` go to pytest."""
    paths = _test_paths(package)
    # The tests' folders come last on sys.path, so that it is the installed wheel that gets
    # imported and never the source beside the tests.
    isolated = ["--import-mode=append", "-o", "pythonpath=", f"--rootdir={package.path}"]
    return Suite(package.name, [*isolated, *paths, *arguments] if paths else [])


def run_suite(testbed: Testbed, suite: Suite) -> SuiteRun:
    """Run it from an empty folder, with its output on stderr."""
    if not suite.arguments:
        return SuiteRun(suite.name, _NO_TESTS_COLLECTED, {})
    shutil.copyfile(PYTEST_PLUGIN, testbed.site_packages / f"{_PLUGIN_NAME}.py")
    pytest = ["-m", "pytest", "-p", "no:cacheprovider", "-p", _PLUGIN_NAME]
    with scratch_folder() as events, scratch_folder() as empty:
        settings = {
            "WHEELWELD_TEST_EVENTS": str(events),
            "PYTEST_CURRENT_TEST": None,
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        status = subprocess.call(
            [testbed.python, *pytest, *suite.arguments],
            cwd=empty,
            env=testbed.with_settings(settings).variables(),
            stdout=sys.__stderr__,
        )
        return _read_events(suite.name, status, events)


def _read_events(name: str, status: int, folder: Path) -> SuiteRun:
    told: defaultdict[str, set[str]] = defaultdict(set)
    for file in folder.glob("*.jsonl"):
        for event, test in map(json.loads, file.read_bytes().splitlines()):
            told[event].add(test)
    # Each outcome overrules those before it. A test that only started took Python down with it.
    tests = dict.fromkeys(told["started"], "failed")
    for outcome in ("skipped", "passed", "failed"):
        tests |= dict.fromkeys(told[outcome], outcome)
    return SuiteRun(name, status, dict(sorted(tests.items())), told["started"], told["needs-gpu"])


def _test_paths(package: Package) -> list[Path]:
    if package.settings.test_paths is None:
        return [path for path in [package.path / "tests"] if path.exists()]
    for name in package.settings.test_paths:
        if not (package.path / name).exists():
            raise key_error(package.pyproject_file, "test-paths", f"there is no '{name}' to test")
    return [package.path / name for name in package.settings.test_paths]
