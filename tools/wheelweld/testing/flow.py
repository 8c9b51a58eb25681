"""The one way in which wheels are tried: an environment, their imports, their suites."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from merge_wheels import Variant
from wheelweld.building.flow import pythons_of
from wheelweld.building.results import BuiltWheel
from wheelweld.building.spec import Options
from wheelweld.config.project import Package, Project
from wheelweld.console import Progress
from wheelweld.environments.pythons import Python
from wheelweld.testing.cached import cached_testbed
from wheelweld.testing.checkout import Runs, prefer_installed
from wheelweld.testing.fixtures import with_fixtures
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
    if suites:
        prefer_installed(testbed, trial)
    runs = {}
    for suite in suites:
        ready = with_fixtures(suite, testbed, trial, progress)
        progress.note(f"{variant}: testing {suite.name}")
        runs[suite.name] = run_suite(testbed, ready)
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
    runs: Runs | None = None,
) -> list[PackageOutcome]:
    """One trial for each Python and each variant, or `under` one, each in its cached testbed."""
    suites, found, several = suites or {}, [], len(options.pythons) > 1
    planned = [
        (python, trial)
        for python in options.pythons
        for trial in trials_of(_wheels_for(python, built, options), project, options, [*suites])
        if not under or under.fits(trial.variant)
    ]
    to_run = [package for _, trial in planned for package in trial.tested if suites[package].paths]
    for place, (python, trial) in enumerate(planned):
        if several and (place == 0 or planned[place - 1][0] != python):
            progress.note(f"Python {python.version}")
        label = f"{trial.variant}-{python.tag}" if several else trial.variant.label
        refresh = not options.cache.results
        with cached_testbed(trial, python, progress, use="test", refresh=refresh) as testbed:
            chosen = [suites[package] for package in trial.tested]
            if runs:
                for index, suite in enumerate(chosen):
                    if suite.paths:
                        del to_run[0]
                        chosen[index] = runs.prepare(suite, testbed, trial, label, later=to_run)
            outcome = exercise(testbed, trial, chosen, progress)
        for package, modules in outcome.modules.items():
            run = outcome.runs.get(package.name)
            if runs and run:
                runs.record(label, package, run)
            where, tests = (python.version, trial.variant, outcome.bindings), run and run.verdict
            found.append(PackageOutcome(package.name, *where, len(modules), tests or "not run"))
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
            minor = max(toolkits, key=Version, default=cuda.minor_release)
            as_built = cuda if minor == cuda.minor_release else replace(cuda, toolkit=minor)
            own = [package for package in tested if package in serving]
            trial = Trial(
                serving, as_built, tested=own, follow_uv_project=options.follow_uv_project
            )
            yield from trial.for_each_torch()
