"""A job whose Python, wheels and tests have been chosen, so that it can be installed and run."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

from wheelweld.console import Progress
from wheelweld.environments.pythons import Python
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import combined
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import PER_THREAD_VARIABLE
from wheelweld.testing.flow import Modules, exercise
from wheelweld.testing.jobs.installing import Installation, Installer, Layer
from wheelweld.testing.jobs.lock import Lock
from wheelweld.testing.jobs.verdict import (
    KnownFailures,
    Selection,
    foreign_suite,
    match_known_failures,
    prove,
)
from wheelweld.testing.junit import copy_report, write_suite_report
from wheelweld.testing.suites import WHOLE_SUITE, Failure, Suite, SuiteRun, suite_of
from wheelweld.testing.testbed import Testbed, Trial, fresh_testbed

_NEVER_INHERITED = (
    "WHEELWELD_REQUIRE_GPU",
    PER_THREAD_VARIABLE,
    "PYTEST_ADDOPTS",
    "PYTEST_PLUGINS",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD",
)


@dataclass
class Evidence:
    """What a job has shown so far. It outlasts the error that ends the job."""

    loaded: dict[str, str] = field(default_factory=dict)
    runs: list[SuiteRun] = field(default_factory=list)
    """Known failures have the outcome `excused`."""
    known: dict[str, KnownFailures] = field(default_factory=dict)

    @property
    def failures(self) -> list[Failure]:
        return [failure for run in self.runs for failure in run.failures]


@dataclass(frozen=True)
class ReadyJob:
    job: Job
    selection: Selection
    trial: Trial
    python: Python
    layer: Layer | None
    root: Path
    progress: Progress

    def testbed(self, kept_at: Path | None = None) -> AbstractContextManager[Testbed]:
        """Whatever the caller's shell has, these variables are the job's to say."""
        settings: dict[str, str | None] = dict.fromkeys(_NEVER_INHERITED)
        settings |= {"CUDA_PATH": None, "CUDA_HOME": None}
        settings["WHEELWELD_TEST_CUDA_VERSION"] = self.job["CUDA_VER"]
        if self.selection.uses_gpu:
            settings["WHEELWELD_REQUIRE_GPU"] = "1"
        else:
            settings["CUDA_VISIBLE_DEVICES"] = "-1"
        return fresh_testbed(self.python, settings, kept_at)

    def install(self, empty: Testbed, torch_wheel: Path | None) -> Installation:
        return self._installer.resolve(empty, torch_wheel)

    def install_lock(self, empty: Testbed, lock: Lock) -> Installation:
        return self._installer.replay(empty, lock)

    def test(
        self, installed: Installation, evidence: Evidence, reports: Path | None = None
    ) -> None:
        """Raises unless the job passes."""

        def record(testbed: Testbed, modules: Modules) -> None:
            evidence.loaded |= prove(
                self.job, installed.trial, installed.bindings, testbed, modules
            )

        testbed = installed.testbed
        with scratch_folder() as unmasked:
            suites = list(self._suites(testbed, unmasked if reports else None))
            try:
                outcome = exercise(testbed, installed.trial, suites, self.progress, record)
            finally:
                if reports:
                    for report in unmasked.rglob("*.xml"):
                        copy_report(report, reports / report.relative_to(unmasked))
        for suite in suites:
            self._record(outcome.runs[suite.name], evidence)
            if reports and suite.command:
                write_suite_report(reports / f"{suite.name}.xml", self.job.id, evidence.runs[-1])
        if faults := list(self.selection.faults(evidence.runs)):
            raise combined(faults)

    def rerun(self, installed: Installation, evidence: Evidence, only: Collection[Failure]) -> None:
        suites = []
        for suite in self._suites(installed.testbed, None):
            if tests := [failure.test for failure in only if failure.suite == suite.name]:
                suites.append(replace(suite, only=() if WHOLE_SUITE in tests else tests))
        outcome = exercise(installed.testbed, installed.trial, suites, self.progress)
        for run in outcome.runs.values():
            self._record(run, evidence)

    def _record(self, run: SuiteRun, evidence: Evidence) -> None:
        if declared := self.selection.mode.suites.get(run.name):
            known = evidence.known[run.name] = match_known_failures(run, declared.known_failures)
            run = replace(run, tests={**run.tests, **dict.fromkeys(known.excused, "excused")})
        evidence.runs.append(run)

    def _suites(self, testbed: Testbed, reports: Path | None) -> Iterator[Suite]:
        def arguments(name: str) -> list[str]:
            junit = [f"--junitxml={reports / name}.xml"] if reports else []
            junit += ["-o", f"junit_suite_name={self.job.id}"]
            return [*self.selection.pytest_arguments, "--continue-on-collection-errors", *junit]

        sites = [testbed.site_packages, *map(Path, self.layer.sites if self.layer else ())]
        for name, declared in self.selection.mode.suites.items():
            yield foreign_suite(name, declared, arguments(name), self.root, sites)
        for package in self.trial.tested:
            if package.settings.test_paths != ():
                yield suite_of(package, arguments(package.name))

    @property
    def _installer(self) -> Installer:
        mode = self.selection.mode
        return Installer(self.job, mode, self.trial, self.python, self.layer, self.progress)
