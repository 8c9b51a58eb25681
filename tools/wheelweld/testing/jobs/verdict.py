"""Which tests a job runs, and whether they have shown anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wheelweld.errors import WheelweldError
from wheelweld.matrix.modes import Mode
from wheelweld.testing.suites import SuiteRun


@dataclass(frozen=True)
class Selection:
    mode: Mode
    uses_gpu: bool
    cpu_part_only: bool

    @property
    def pytest_arguments(self) -> list[str]:
        wanted = [self.mode.markers and f"({self.mode.markers})", not self.uses_gpu and "not gpu"]
        # Even an empty -m, which takes the place of the one in the package's addopts.
        return ["-m", " and ".join(part for part in wanted if part)]

    def faults(self, runs: Sequence[SuiteRun]) -> Iterator[WheelweldError]:
        if failed := [run.name for run in runs if run.verdict == "failed"]:
            yield WheelweldError(f"the tests of {', '.join(failed)} failed")
        hollow = [fault for run in runs if run.name not in failed and (fault := self._hollow(run))]
        yield from hollow
        passed = any(run.counts["passed"] for run in runs)
        if runs and not (passed or failed or hollow or self.cpu_part_only):
            yield WheelweldError(
                "no test ran, so the job has shown nothing",
                fix="check the markers and packages of the job's mode, and whether it needs a GPU",
            )

    def _hollow(self, run: SuiteRun) -> WheelweldError | None:
        """Why pytest's success says nothing about this package."""
        if not run.counts["passed"] and not self._may_pass_none(run):
            if run.name in self.mode.suites:
                return WheelweldError(f"no test of the suite {run.name} passed")
            if skipped := run.counts["skipped"]:
                return WheelweldError(f"no test ran for {run.name}: {skipped} skipped")
            return WheelweldError(
                f"no test ran for {run.name}: none was found or selected",
                fix="check its `test-paths` and the markers of the job's mode; "
                "`test-paths = []` in [tool.wheelweld] says that it has no tests",
            )
        on_gpu = {run.tests[test] for test in run.needing_gpu & run.selected}
        # With no markers from the mode, it is the package that deselected them, as with -k.
        expected = on_gpu or (run.needing_gpu and not self.mode.markers)
        if self.uses_gpu and expected and "passed" not in on_gpu:
            return WheelweldError(
                f"no GPU test ran for {run.name}, although it has tests marked gpu",
                fix=f"see why they were {'skipped' if on_gpu else 'deselected'}",
            )
        return None

    def _may_pass_none(self, run: SuiteRun) -> bool:
        if run.name in self.mode.suites:
            return False
        if self.cpu_part_only and run.tests:  # they may skip for want of the GPU, with no marker
            return True
        if run.selected:
            return False
        only_gpu_tests = bool(run.needing_gpu) and not self.uses_gpu
        return only_gpu_tests or bool(self.mode.markers and not self.mode.packages)
