"""Proving that a release's wheels import, at both ends of each major's range of bindings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.tags import platform_tags

from wheelweld.building.distributions import Distribution
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package, Project
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.cuda.bindings import floor_of
from wheelweld.environments.pythons import Python, find_python
from wheelweld.errors import WheelweldError, combined
from wheelweld.releasing.record import Imports
from wheelweld.testing.flow import try_trial
from wheelweld.testing.testbed import Trial


def import_everything(
    project: Project,
    wheels: Sequence[Distribution],
    targets: Sequence[Target],
    progress: Progress,
    *,
    required: bool,
) -> dict[Distribution, Imports]:
    """The bindings that each wheel imported beside, on the targets of this machine's platform.

    One of those that cannot run here is an error if `required`, and is otherwise left out.
    """
    imported: dict[Distribution, dict[str, list[str]]] = {w: defaultdict(list) for w in wheels}
    errors = []
    for target in targets:
        fitting = [wheel for wheel in wheels if wheel.serves(target)]
        if not fitting or target.platform != host_platform():
            continue
        try:
            python = _python_for(target, fitting)
        except WheelweldError as error:
            if required:
                errors.append(error)
            continue
        paths = {project.package(wheel.name): wheel.path for wheel in fitting}
        for trial in _trials(paths, project):
            label = f"cu{trial.cuda.major} {target.abi}: import"
            label += f" beside the {trial.bindings} bindings" if trial.floor else ""
            try:
                with progress.task(label):
                    bindings = try_trial(trial, python, Progress()).bindings
            except WheelweldError as error:
                errors.append(error)
                continue
            for wheel in fitting:
                imported[wheel][target.label].append(bindings or "none")
    if errors:
        raise combined(errors)
    return dict(imported)


def require_pythons(targets: Iterable[Target]) -> None:
    """Raise unless this machine has the Python of each target of its platform."""
    for target in targets:
        if target.platform == host_platform():
            _python_for(target, [])


def _python_for(target: Target, wheels: Sequence[Distribution]) -> Python:
    cause = f"the wheels for {target} cannot be imported here"
    runnable = {"any", *platform_tags()}
    if any(runnable.isdisjoint(tag.platform for tag in wheel.tags) for wheel in wheels):
        raise WheelweldError(
            f"{cause}: this machine's C library is too old for them",
            fix="build the part on a system as new as the image, or in an older image",
        )
    try:
        return find_python(target.python)
    except WheelweldError as error:
        fix = f"put python{target.python} on PATH, or run `uv python install {target.python}`"
        raise WheelweldError(f"{cause}: {error.cause}", fix=fix) from error


def _trials(wheels: Mapping[Package, Path], project: Project) -> Iterator[Trial]:
    for cuda in project.versions.cuda:
        # A pure wheel states no floor, so the versions file's stands in.
        trial = Trial(wheels, replace(cuda, floor=floor_of(cuda)))
        ends = ("floor", "newest") if trial.floor else ()
        yield from [replace(trial, bindings=end) for end in ends] or [trial]
