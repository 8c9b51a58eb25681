"""The one way in which wheels are tried: an environment, their imports, their suites."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from wheelweld.building.flow import BuiltWheel, Options
from wheelweld.config.project import Package, Project
from wheelweld.console import Progress
from wheelweld.environments.pythons import Python, find_python
from wheelweld.testing.imports import import_wheel
from wheelweld.testing.suites import Suite, SuiteRun, run_suite, suite_of
from wheelweld.testing.testbed import Testbed, Trial, fresh_testbed, install, stamps_of

Modules = Mapping[Package, Sequence[str]]


@dataclass(frozen=True)
class Outcome:
    bindings: str | None
    modules: Modules
    runs: Mapping[str, SuiteRun]
    notes: Sequence[str]  # what is amiss in the imports, and is no failure


def try_trial(
    trial: Trial, python: Python, progress: Progress, suites: Sequence[Suite] = ()
) -> Outcome:
    with fresh_testbed(python) as testbed:
        with progress.task(f"cu{trial.cuda.major}: install"):
            install(testbed, trial)
        return exercise(testbed, trial, suites, progress)


def exercise(
    testbed: Testbed,
    trial: Trial,
    suites: Sequence[Suite],
    progress: Progress,
    prove: Callable[[Testbed, Modules], None] | None = None,
) -> Outcome:
    """Import every module of the installed wheels, and run `suites` unless `prove` raises."""
    major, bindings = trial.cuda.major, testbed.installed().get("cuda-bindings")
    testbed = testbed.with_settings(trial.steering)
    with progress.task(f"cu{major}: import"):
        at_floor = trial.bindings == "floor" and trial.floor is not None
        imported = {
            p: import_wheel(testbed, p, wheel, major, at_floor=at_floor)
            for p, wheel in trial.wheels.items()
        }
        modules = {package: done.modules for package, done in imported.items()}
        if prove:
            prove(testbed, modules)
    notes = [f"cu{major}: {note}" for done in imported.values() for note in done.notes]
    for note in notes:
        progress.note(note)
    runs = {}
    for suite in suites:
        progress.note(f"cu{major}: testing {suite.name}")
        runs[suite.name] = run_suite(testbed, suite)
    return Outcome(bindings, modules, runs, notes)


@dataclass(frozen=True)
class PackageOutcome:
    package: str
    major: int
    bindings: str | None
    modules: int
    tests: str  # a suite's verdict, or "not run"


def try_wheels(
    built: Sequence[BuiltWheel],
    project: Project,
    options: Options,
    progress: Progress,
    *,
    under: int | None = None,
    tested: Sequence[Package] = (),
    pytest_arguments: Sequence[str] = (),
) -> list[PackageOutcome]:
    """One trial under each major that was built, or `under` one."""
    python, wheels = find_python(options.python), {wheel.package: wheel.path for wheel in built}
    stamps = [stamp for wheel in wheels.values() for stamp in stamps_of(wheel)]
    found = []
    for cuda in project.versions.select(options.cuda):
        serving = {
            package: wheel for package, wheel in wheels.items() if package.serves(cuda.major)
        }
        if under not in (None, cuda.major) or not serving:
            continue
        # A toolkit at CUDA_PATH may be of another minor than the versions file's.
        toolkits = (stamp.toolkit for stamp in stamps if stamp.cuda_major == cuda.major)
        as_built = replace(cuda, toolkit=max(toolkits, key=Version, default=cuda.toolkit))
        here = [package for package in tested if package in serving]
        suites = [suite_of(package, pytest_arguments) for package in here]
        outcome = try_trial(Trial(serving, as_built, tested=here), python, progress, suites)
        for package, modules in outcome.modules.items():
            tests = outcome.runs[package.name].verdict if package in tested else "not run"
            found.append(
                PackageOutcome(package.name, cuda.major, outcome.bindings, len(modules), tests)
            )
    return found
