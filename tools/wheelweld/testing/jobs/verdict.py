"""Whether a job has passed: it loaded what it asked for, and the right tests ran and passed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet

from merge_wheels import Variant, files_under
from wheelweld.errors import WheelweldError, combined
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.modes import ForeignSuite, Mode
from wheelweld.testing.flow import Modules
from wheelweld.testing.imports import load
from wheelweld.testing.jobs.releases import loading_faults, numba_cuda_of
from wheelweld.testing.programs import NUMBA_CUDA_PLUGIN
from wheelweld.testing.suites import WHOLE_SUITE, Suite, SuiteRun
from wheelweld.testing.testbed import Testbed, Trial


@dataclass(frozen=True)
class Selection:
    mode: Mode
    uses_gpu: bool
    cpu_part_only: bool

    @property
    def pytest_arguments(self) -> list[str]:
        conditions = [f"({self.mode.markers})"] if self.mode.markers else []
        if not self.uses_gpu:
            conditions.append("not gpu")
        # Even an empty -m, which takes the place of the one in the package's addopts.
        return ["-m", " and ".join(conditions)]

    def faults(self, runs: Sequence[SuiteRun]) -> Iterator[WheelweldError]:
        if failed := [run.name for run in runs if run.verdict == "failed"]:
            yield WheelweldError(f"the tests of {', '.join(failed)} failed")
        inconclusive = [
            fault
            for run in runs
            if run.name not in failed and (fault := self._why_nothing_shown(run))
        ]
        yield from inconclusive
        passed = any(run.counts["passed"] for run in runs)
        if runs and not (passed or failed or inconclusive or self.cpu_part_only):
            yield WheelweldError(
                "no test ran, so the job has shown nothing",
                fix="check the markers and packages of the job's mode, and whether it needs a GPU",
            )

    def _why_nothing_shown(self, run: SuiteRun) -> WheelweldError | None:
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


def prove(
    job: Job, trial: Trial, bindings: SpecifierSet | None, testbed: Testbed, modules: Modules
) -> dict[str, str]:
    """What was loaded, for the record. Raises if any of it is not what the job asked for."""
    # Asks the loaded modules, not the installer's records. They share a process, as in use.
    asked: dict[str, str] = {}
    if job["TORCH_VER"]:
        asked |= {"torch": "torch:__version__", "torch-cuda": "torch.version:cuda"}
    if numba_cuda_of(job):
        asked |= {"numba.cuda": "numba.cuda", "numba-cuda": "numba_cuda:__version__"}
    if bindings:
        asked["cuda-bindings"] = "cuda.bindings:__version__"
    everything = [*asked.values(), *(name for names in modules.values() for name in names)]
    answers = load(testbed, everything, "the job", "beside the job's other packages")
    loaded = {what: answers[name] for what, name in asked.items()}

    faults = list(loading_faults(job, bindings, loaded))
    facts: dict[str, str] = {
        name: loaded[name] for name in ("cuda-bindings", "torch", "numba-cuda") if name in asked
    }
    if job["TORCH_CUDA"]:
        facts["torch"] += f" ({job['TORCH_CUDA']})"
    variant = trial.variant
    for package, wheel in trial.wheels.items():
        members = _installed_members(wheel, variant, testbed.site_packages)
        own = {name: Path(answers[name]).resolve() for name in modules[package] if answers[name]}
        faults += _foreign_files(own, members, variant)
        versioned = sum(members.get(file, False) for file in own.values())
        facts[package.name] = f"{wheel.name}: {len(modules[package])} modules"
        if versioned:
            facts[package.name] += f", {versioned} of them from the CUDA {variant.major} build"
    if faults:
        raise combined(map(WheelweldError, faults))
    return facts


def _installed_members(wheel: Path, variant: Variant, site: Path) -> dict[Path, bool]:
    """Where each file of `variant` is installed, and whether it is that variant's alone."""
    site = site.resolve()
    return {
        site / re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", member): member != name
        for name, member in files_under(wheel, variant).items()
    }


def _foreign_files(
    files: Mapping[str, Path], members: Mapping[Path, bool], variant: Variant
) -> Iterator[str]:
    for module, file in files.items():
        # A module may put a different one in its place, and that one's file proves nothing.
        stem = (file.parent if file.name.startswith("__init__.") else file).name.partition(".")[0]
        if file not in members and stem == module.rpartition(".")[2]:
            build = f"the wheel's CUDA {variant.major} build"
            yield f"{module} was loaded from {file}, which is not {build}"


def foreign_suite(
    name: str, declared: ForeignSuite, arguments: Sequence[str], root: Path, sites: Sequence[Path]
) -> Suite:
    """`arguments` go to pytest. `sites` are the folders in which its tests may be installed."""

    def filled(argv: Sequence[str]) -> list[str]:
        return [argument.replace("{project}", str(root)) for argument in argv]

    if declared.command:
        return Suite(name, command=filled(declared.command))
    # From there a test has the same ID in every environment.
    top = declared.tests[0].partition(".")[0]
    site = next((s for s in sites if (s / top).is_dir() or (s / f"{top}.py").exists()), sites[0])
    installed = [f"--rootdir={site}", "-o", "consider_namespace_packages=true", "--pyargs"]
    argv = [*installed, *declared.tests, *arguments, *filled(declared.arguments)]
    if any(module.startswith("numba.cuda.") for module in declared.tests):
        return Suite(name, argv, plugins=[NUMBA_CUDA_PLUGIN])
    return Suite(name, argv)


@dataclass(frozen=True)
class KnownFailures:
    """What became of a suite's known failures."""

    excused: Mapping[str, str]
    """The tests that failed as expected, and why."""
    now_passing: Sequence[str]
    unmatched: Sequence[str]


def match_known_failures(run: SuiteRun, reasons: Mapping[str, str]) -> KnownFailures:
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
