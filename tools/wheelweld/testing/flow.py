"""The one way in which wheels are tried: an environment, their imports, their suites."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from merge_wheels import Variant
from wheelweld.building.flow import BuiltWheel, pythons_of
from wheelweld.building.spec import Options
from wheelweld.config.project import Package, Project
from wheelweld.console import Progress
from wheelweld.environments.pythons import Python
from wheelweld.testing.cached import cached_testbed
from wheelweld.testing.imports import import_wheel
from wheelweld.testing.suites import Suite, SuiteRun, run_suite
from wheelweld.testing.testbed import Testbed, Trial, fresh_testbed, install, stamps_of

Modules = Mapping[Package, Sequence[str]]


@dataclass(frozen=True)
class Outcome:
    bindings: str | None
    modules: Modules
    runs: Mapping[str, SuiteRun]
    notes: Sequence[str]  # what is amiss in the imports, and is no failure


def try_trial(trial: Trial, python: Python, progress: Progress) -> Outcome:
    """Import the wheels in a testbed of their own."""
    with fresh_testbed(python) as testbed:
        with progress.task(f"{trial.variant}: install"):
            install(testbed, trial)
        return exercise(testbed, trial, (), progress)


def exercise(
    testbed: Testbed,
    trial: Trial,
    suites: Sequence[Suite],
    progress: Progress,
    prove: Callable[[Testbed, Modules], None] | None = None,
) -> Outcome:
    """Import every module of the installed wheels, and run `suites` unless `prove` raises."""
    variant, bindings = trial.variant, testbed.installed().get("cuda-bindings")
    testbed = testbed.with_settings(trial.selector_variables)
    with progress.task(f"{variant}: import"):
        at_floor = trial.bindings == "floor" and trial.floor is not None
        imported = {
            p: import_wheel(testbed, p, wheel, variant, at_floor=at_floor)
            for p, wheel in trial.wheels.items()
        }
        modules = {package: done.modules for package, done in imported.items()}
        if prove:
            prove(testbed, modules)
    notes = [f"{variant}: {note}" for done in imported.values() for note in done.notes]
    for note in notes:
        progress.note(note)
    runs = {}
    for suite in suites:
        progress.note(f"{variant}: testing {suite.name}")
        runs[suite.name] = run_suite(testbed, suite)
    return Outcome(bindings, modules, runs, notes)


@dataclass(frozen=True)
class PackageOutcome:
    package: str
    python: str
    variant: Variant
    bindings: str | None
    modules: int
    tests: str  # a suite's verdict, or "not run"


def try_wheels(
    built: Sequence[BuiltWheel],
    project: Project,
    options: Options,
    progress: Progress,
    *,
    under: Variant | None = None,
    suites: Mapping[Package, Suite] | None = None,
) -> list[PackageOutcome]:
    """One trial for each Python and each variant, or `under` one, each in its cached testbed."""
    suites, found = suites or {}, []
    for python in options.pythons:
        wheels = _wheels_for(python, built, options)
        if len(options.pythons) > 1:
            progress.note(f"Python {python.version}")
        for trial in trials_of(wheels, project, options, tested=list(suites)):
            if under and not under.fits(trial.variant):
                continue
            with cached_testbed(
                trial, python, progress, use="test", refresh=not options.cache.results
            ) as bed:
                outcome = exercise(bed, trial, [suites[p] for p in trial.tested], progress)
            for package, modules in outcome.modules.items():
                tests = outcome.runs[package.name].verdict if package in suites else "not run"
                where = python.version, trial.variant, outcome.bindings
                found.append(PackageOutcome(package.name, *where, len(modules), tests))
    return found


def _wheels_for(python: Python, built: Sequence[BuiltWheel], options: Options) -> list[BuiltWheel]:
    if len(options.pythons) == 1:
        return list(built)
    return [
        w for w in built if w.serves(python) and python in pythons_of(w.package, options.pythons)
    ]


def trials_of(
    built: Sequence[BuiltWheel], project: Project, options: Options, tested: Sequence[Package]
) -> Iterator[Trial]:
    """One for each variant that was built."""
    stamps = [stamp for wheel in built for stamp in stamps_of(wheel.path)]
    for cuda in project.versions.select(options.cuda):
        if serving := {w.package: w.path for w in built if w.package.serves(cuda.variant)}:
            # A toolkit at CUDA_PATH may be of another minor than the versions file's.
            toolkits = (stamp.toolkit for stamp in stamps if stamp.cuda_major == cuda.major)
            as_built = replace(cuda, toolkit=max(toolkits, key=Version, default=cuda.toolkit))
            trial = Trial(serving, as_built, tested=[p for p in tested if p in serving])
            yield from trial.for_each_torch()
