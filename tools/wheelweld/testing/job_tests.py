"""Running a job's tests, and judging whether they have shown anything."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelweld.config.project import Package
from wheelweld.environments.virtual import Environment
from wheelweld.errors import WheelweldError
from wheelweld.files import write_text
from wheelweld.matrix.model import Mode
from wheelweld.testing.flow import run_tests
from wheelweld.testing.junit import Case, read_cases

_PLUGIN_NAME = "_wheelweld_gpu_marks"
# JUnit tells neither a test's markers nor what was deselected. Both ways work from xdist's workers.
_PLUGIN = """
import pathlib

def pytest_collection_finish(session):
    for item in session.items:
        if item.get_closest_marker("gpu"):
            item.user_properties.append(("marker", "gpu"))

def pytest_deselected(items):
    if any(item.get_closest_marker("gpu") for item in items):
        pathlib.Path(__file__).with_suffix(".deselected").touch()
"""


@dataclass(frozen=True)
class PackageRun:
    package: str
    failed: bool
    cases: Sequence[Case]
    deselected_gpu_tests: bool

    @property
    def counts(self) -> Counter[str]:
        return Counter(case.outcome for case in self.cases)


@dataclass(frozen=True)
class Selection:
    """Which tests a job runs."""

    mode: Mode
    uses_gpu: bool
    cpu_part_only: bool

    def run(
        self, environment: Environment, package: Package, report: Path, suite: str
    ) -> PackageRun:
        plugin = environment.site_packages / f"{_PLUGIN_NAME}.py"
        write_text(plugin, _PLUGIN)
        deselected = plugin.with_suffix(".deselected")
        deselected.unlink(missing_ok=True)
        wanted = [self.mode.markers and f"({self.mode.markers})", not self.uses_gpu and "not gpu"]
        # Even an empty -m, which takes the place of the one in the package's addopts.
        arguments = ["-m", " and ".join(part for part in wanted if part), "-p", _PLUGIN_NAME]
        arguments += [f"--junitxml={report}", "-o", f"junit_suite_name={suite}"]
        failed = run_tests(environment, package, arguments) == "failed"
        return PackageRun(package.name, failed, read_cases(report), deselected.exists())

    def faults(self, runs: Sequence[PackageRun]) -> Iterator[WheelweldError]:
        if failed := [run.package for run in runs if run.failed]:
            yield WheelweldError(f"the tests of {', '.join(failed)} failed")
        hollow = [fault for run in runs if not run.failed and (fault := self._hollow(run))]
        yield from hollow
        passed = any(run.counts["passed"] for run in runs)
        if runs and not (passed or failed or hollow or self.cpu_part_only):
            yield WheelweldError(
                "no test ran, so the job has shown nothing",
                fix="check the markers and packages of the job's mode, and whether it needs a GPU",
            )

    def _hollow(self, run: PackageRun) -> WheelweldError | None:
        """Why pytest's success says nothing about this package."""
        if not run.counts["passed"] and not self._may_pass_none(run):
            if skipped := run.counts["skipped"]:
                return WheelweldError(f"no test ran for {run.package}: {skipped} skipped")
            return WheelweldError(
                f"no test ran for {run.package}: none was found or selected",
                fix="check its `test-paths` and the markers of the job's mode; "
                "`test-paths = []` in [tool.wheelweld] says that it has no tests",
            )
        on_gpu = {case.outcome for case in run.cases if case.needs_gpu}
        # With no markers from the mode, it is the package that deselected them, as with -k.
        expected = on_gpu or (run.deselected_gpu_tests and not self.mode.markers)
        if self.uses_gpu and expected and "passed" not in on_gpu:
            return WheelweldError(
                f"no GPU test ran for {run.package}, although it has tests marked gpu",
                fix=f"see why they were {'skipped' if on_gpu else 'deselected'}",
            )
        return None

    def _may_pass_none(self, run: PackageRun) -> bool:
        if self.cpu_part_only and run.cases:  # they may skip for want of the GPU, with no marker
            return True
        if any(case.selected for case in run.cases):
            return False
        only_gpu_tests = run.deselected_gpu_tests and not self.uses_gpu
        return only_gpu_tests or bool(self.mode.markers and not self.mode.packages)
