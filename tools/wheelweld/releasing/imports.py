"""Proving that a release's wheels import, at both ends of each major's range of bindings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.tags import platform_tags

from wheelweld.building.distributions import Distribution
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package, Project
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.cuda.bindings import floor_of
from wheelweld.environments.pythons import Python
from wheelweld.errors import WheelweldError, combined
from wheelweld.releasing.machine import python_of
from wheelweld.releasing.record import Imports
from wheelweld.releasing.terms import Terms
from wheelweld.testing.flow import try_trial
from wheelweld.testing.testbed import Trial


def import_everything(
    terms: Terms, released: Sequence[Distribution], progress: Progress, *, required: bool
) -> dict[Distribution, Imports]:
    """The bindings that each wheel imported beside, on the targets of this machine's platform.

    One of those that cannot run here is left out. If `required`, it is an error, unless its
    wheels are pure and another Python has imported them.
    """
    imported: dict[Distribution, dict[str, list[str]]] = {d: defaultdict(list) for d in released}
    errors, passed_over = [], []
    for target in terms.targets:
        fitting = [d for d in released if d.is_wheel and d.serves(target)]
        if not fitting or target.platform != host_platform():
            continue
        try:
            python = _python_for(target, fitting)
        except WheelweldError as error:
            passed_over += [(wheel, error) for wheel in fitting]
            continue
        paths = {terms.project.package(wheel.name): wheel.path for wheel in fitting}
        for trial in _trials(paths, terms.project):
            label = f"cu{trial.cuda.major} {target.abi}: import"
            label += f" beside the {trial.bindings} bindings" if trial.floor else ""
            try:
                with progress.task(label):
                    outcome = try_trial(trial, python, Progress())
            except WheelweldError as error:
                errors.append(_naming_index_siblings(error, terms, trial))
                continue
            for note in outcome.notes:
                progress.note(note)
            for wheel in fitting:
                if terms.project.package(wheel.name) in trial.wheels:
                    imported[wheel][target.label].append(outcome.bindings or "none")
    if required and not errors:
        errors += [e for wheel, e in passed_over if not (wheel.is_portable and imported[wheel])]
    if errors:
        raise combined(errors)
    return dict(imported)


def _naming_index_siblings(error: WheelweldError, terms: Terms, trial: Trial) -> WheelweldError:
    needed = {name for p in trial.wheels for name in p.run_requires if name in p.siblings}
    if names := sorted(needed - terms.released):
        error.cause += (
            f"\n  {' and '.join(names)} came from the index, as for this release's users, "
            "and may be older than in this checkout"
        )
    return error


def _python_for(target: Target, wheels: Sequence[Distribution]) -> Python:
    runnable = {"any", *platform_tags()}
    if any(runnable.isdisjoint(tag.platform for tag in wheel.tags) for wheel in wheels):
        raise WheelweldError(
            f"the wheels for {target} cannot be imported here: "
            "this machine's C library is too old for them",
            fix="build the part on a system as new as the image, or in an older image",
        )
    return python_of(target)


def _trials(wheels: Mapping[Package, Path], project: Project) -> Iterator[Trial]:
    for cuda in project.versions.cuda:
        if not (serving := {p: wheel for p, wheel in wheels.items() if p.serves(cuda.major)}):
            continue
        # A pure wheel states no floor, so the versions file's stands in.
        trial = Trial(serving, replace(cuda, floor=floor_of(cuda)))
        ends = ("floor", "newest") if trial.floor else ()
        yield from [replace(trial, bindings=end) for end in ends] or [trial]
