"""Running a suite of tests in a testbed, and what became of each test."""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wheelweld import process
from wheelweld.config.project import Package
from wheelweld.config.settings import key_error
from wheelweld.config.tested_paths import tested_paths
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import WheelweldError
from wheelweld.files import write_text
from wheelweld.testing.programs import PYTEST_PLUGIN
from wheelweld.testing.testbed import Testbed

_SOME_FAILED, _NO_TESTS_COLLECTED = 1, 5  # pytest's exit statuses

WHOLE_SUITE = "(whole suite)"
"""The one test of a command that is not pytest, and what fails when pytest itself does."""


class Failure(NamedTuple):
    suite: str
    test: str

    def __str__(self) -> str:
        return f"{self.suite}: {self.test}" if self.suite else self.test


WHOLE_JOB = Failure("", "(whole job)")


@dataclass(frozen=True)
class Suite:
    """Arguments for pytest, or else a command. With neither, there is nothing to run."""

    name: str
    arguments: Sequence[str | Path] = ()
    command: Sequence[str] = ()
    only: Sequence[str] = ()
    """The IDs of the tests to run, if not all."""
    plugins: Sequence[Path] = ()
    # These three are those of a package's own tests.
    package: Package | None = None
    rootdir: Path | None = None
    paths: Sequence[str] = ()
    cwd: Path | None = None  # by default an empty folder
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SuiteRun:
    name: str
    tests: Mapping[str, str]
    """By ID: passed, failed or skipped. A module that fails or skips on import counts as one."""
    selected: Set[str] = frozenset()
    crashed: Set[str] = frozenset()
    needing_gpu: Set[str] = frozenset()
    """Deselected ones too."""
    is_empty: bool = False  # pytest was left with no test to run
    has_deselected: bool = False

    @property
    def counts(self) -> Counter[str]:
        return Counter(self.tests.values())

    @property
    def failures(self) -> list[Failure]:
        return [Failure(self.name, t) for t, outcome in self.tests.items() if outcome == "failed"]

    @property
    def verdict(self) -> str:
        """failed, passed, skipped if all were, or none."""
        return next((v for v in ("failed", "passed", "skipped") if self.counts[v]), "none")


def suite_of(package: Package, arguments: Sequence[str] = (), tests: Sequence[str] = ()) -> Suite:
    """The package's own tests, or `tests` by absolute path or ID. `arguments` go to pytest."""
    if not (paths := tests or [*map(str, _existing_paths(package))]):
        return Suite(package.name)
    return Suite(package.name, arguments, package=package, rootdir=package.path, paths=paths)


def run_suite(testbed: Testbed, suite: Suite) -> SuiteRun:
    """Run it with its output on stderr."""
    if not (suite.paths or suite.arguments or suite.command):
        return SuiteRun(suite.name, {})
    plugins = [testbed.add_helper(file) for file in (PYTEST_PLUGIN, *suite.plugins)]
    with scratch_folder() as events, scratch_folder() as empty:
        write_text(events / "only.json", json.dumps(suite.only))
        variables = {**testbed.variables(), **suite.variables}
        variables.pop("PYTEST_CURRENT_TEST", None)
        variables |= {"WHEELWELD_TEST_EVENTS": str(events), "PYTHONDONTWRITEBYTECODE": "1"}
        if testbed.is_cached and not suite.command:
            # To cache pytest's own, until the plugin loads.
            del variables["PYTHONDONTWRITEBYTECODE"]
        command: list[str | Path] = [testbed.python, "-m", "pytest", "-p", "no:cacheprovider"]
        if suite.cwd:  # which `python -m` would put on sys.path
            command = [testbed.scripts / "pytest"]
        for name in plugins:
            command += ["-p", name]
        command += suite.paths
        command += suite.arguments
        if suite.rootdir:  # last, as the user's own may have moved into the copy for test-setup
            command.append(f"--rootdir={suite.rootdir}")
        if suite.command:
            command = [_program(suite, variables["PATH"]), *suite.command[1:]]
            named = filter(None, [variables.get("PYTEST_PLUGINS"), *plugins])
            variables["PYTEST_PLUGINS"] = ",".join(named)  # in case it runs pytest
        status = process.run_aloud(command, cwd=suite.cwd or empty, env=variables)
        return _read_events(suite, status, events)


def _program(suite: Suite, search_path: str) -> str:
    # Windows would search this process's PATH, and not the environment's.
    if found := shutil.which(suite.command[0], path=search_path):
        return found
    raise WheelweldError(
        f"the suite {suite.name} runs {suite.command[0]}, and there is no such program",
        fix="add its package to the mode's `requires`; a file of yours is {project}/its/path",
    )


def _read_events(suite: Suite, status: int, folder: Path) -> SuiteRun:
    events: defaultdict[str, set[str]] = defaultdict(set)
    for file in folder.glob("*.jsonl"):
        for event, test in map(json.loads, file.read_bytes().splitlines()):
            events[event].add(test)
    if suite.command and not events["session"]:
        verdict = "failed" if status else "passed"
        return SuiteRun(suite.name, {WHOLE_SUITE: verdict}, {WHOLE_SUITE})
    if events["from-source"]:
        raise WheelweldError(
            f"pytest imported {min(events['from-source'])} from its source, and not from the wheel",
            fix="use --import-mode=prepend" if "importlib" in events["import-mode"] else "",
        )
    if package := min(events["from-namespace"], default=None):
        raise WheelweldError(
            f"pytest imported {package} from its source, as it lies in a namespace package",
            fix=f"name the installed one with `--pyargs {package}`, or move the tests out of it",
        )
    crashed = events["started"] - events["finished"]
    tests: dict[str, str] = {}
    for outcome in ("skipped", "passed", "failed"):  # each overrules those before it
        tests |= dict.fromkeys(events[outcome], outcome)
    tests |= dict.fromkeys(crashed, "failed")
    explained = crashed or (status == _SOME_FAILED and events["failed"])
    if status not in (0, _NO_TESTS_COLLECTED) and not explained:
        tests[WHOLE_SUITE] = "failed"
    return SuiteRun(
        suite.name,
        dict(sorted(tests.items())),
        events["started"],
        crashed,
        events["needs-gpu"],
        is_empty=status == _NO_TESTS_COLLECTED,
        has_deselected=bool(events["deselected"]),
    )


def _existing_paths(package: Package) -> list[Path]:
    for name in package.settings.test_paths or ():
        if not (package.path / name).exists():
            raise key_error(package.pyproject_file, "test-paths", f"there is no '{name}' to test")
    return tested_paths(package)
