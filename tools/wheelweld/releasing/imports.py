"""Proving that a release's wheels import, at both ends of each major's range of bindings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.tags import platform_tags

from wheelweld.building.builders.sysroot.builder import USE_A_CONTAINER
from wheelweld.building.builders.sysroot.gcc import GLIBC_NAME
from wheelweld.building.builders.sysroot.pythons import oldest_system_python, provide_python
from wheelweld.building.distributions import Distribution, installed_on
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package
from wheelweld.config.settings import SYSROOT
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.bindings import floor_of
from wheelweld.environments.pythons import Python
from wheelweld.errors import WheelweldError, combined
from wheelweld.releasing.machine import python_of
from wheelweld.releasing.record import NO_BINDINGS, Imports
from wheelweld.releasing.release_spec import ReleaseSpec
from wheelweld.testing.flow import try_trial
from wheelweld.testing.testbed import Trial


def import_everything(
    spec: ReleaseSpec, released: Sequence[Distribution], progress: Progress, *, required: bool
) -> dict[Distribution, Imports]:
    """The bindings that each wheel imported beside, on the targets that this machine can run.

    One of its own platform that cannot run here is left out. If `required`, it is an error, unless
    its wheels are pure and another Python has imported them.
    """
    imported: dict[Distribution, dict[str, list[str]]] = {d: defaultdict(list) for d in released}
    errors, skipped = [], []
    for target in spec.targets:
        fitting = [wheel for wheel in installed_on(target, released) if not wheel.part_of]
        oldest = _oldest_system_python(spec, target, fitting, progress)
        if not (fitting and (oldest or target.platform == host_platform())):
            continue
        try:
            python = oldest or _python_for(target, fitting)
        except WheelweldError as error:
            skipped += [(wheel, error) for wheel in fitting]
            continue
        paths = {spec.project.package(wheel.name): wheel.path for wheel in fitting}
        for cuda in spec.project.versions.cuda:
            serving = {p: wheel for p, wheel in paths.items() if p.serves(cuda.variant)}
            attempt = partial(_import_at_both_ends, serving, cuda, target)
            try:
                beside = attempt(python, progress) if serving else []
            except WheelweldError as error:
                if oldest and _passes_on_this_system(attempt, target, progress):
                    error.cause += (
                        f"\n  that is under glibc {GLIBC_NAME}; it passes under this machine's"
                    )
                    error.fix = USE_A_CONTAINER
                errors.append(_naming_index_siblings(error, spec, serving))
                continue
            for wheel in fitting:
                if wheel.path in serving.values():
                    imported[wheel][target.label] += beside
    if required and not errors:
        errors += [e for wheel, e in skipped if not (wheel.is_portable and imported[wheel])]
    if errors:
        raise combined(errors)
    fronts = {(d.name, d.tags): d for d in released}
    return {d: imported[fronts[d.package, d.tags]] for d in released}


def _oldest_system_python(
    spec: ReleaseSpec, target: Target, wheels: Sequence[Distribution], progress: Progress
) -> Python | None:
    """For wheels that the sysroot builder has just made, the Python on the sysroot's glibc."""
    compiled = [wheel for wheel in wheels if not wheel.is_portable]
    if not compiled or SYSROOT not in spec.builders_of(target):
        return None
    if any(set(target.installable_tags()).isdisjoint(wheel.tags) for wheel in compiled):
        progress.note(
            f"{target}: a wheel from a newer image rules out glibc {GLIBC_NAME} for the imports"
        )
        return None
    return oldest_system_python(target, progress)


def _passes_on_this_system(
    attempt: Callable[[Python, Progress], object], target: Target, progress: Progress
) -> bool:
    """Then what failed is the old system's fault, and not the package's."""
    if target.platform != host_platform():
        return False
    try:
        attempt(provide_python(target, progress).python, Progress())
    except WheelweldError:
        return False
    return True


def _import_at_both_ends(
    wheels: Mapping[Package, Path], cuda: Cuda, target: Target, python: Python, progress: Progress
) -> list[str]:
    """The newest come first: only if they pass is a failure beside the floor the floor's fault."""
    # A pure wheel states no floor, so the versions file's stands in.
    outcomes = []
    for trial in Trial(wheels, replace(cuda, floor=floor_of(cuda))).for_each_torch():
        emulated = "" if target.platform == host_platform() else f" {target.platform.machine}"
        label = f"{trial.variant} {python.tag}{emulated}: import"
        for end in ["newest", "floor"] if trial.floor else [trial.bindings]:
            with progress.task(f"{label} beside the {end} bindings" if trial.floor else label):
                outcomes.append(try_trial(replace(trial, bindings=end), python, Progress()))
    for note in dict.fromkeys(note for outcome in outcomes for note in outcome.notes):
        progress.note(note)
    return [outcome.bindings or NO_BINDINGS for outcome in reversed(outcomes)]


def _naming_index_siblings(
    error: WheelweldError, spec: ReleaseSpec, packages: Iterable[Package]
) -> WheelweldError:
    needed = {name for p in packages for name in p.run_requires if name in p.siblings}
    if names := sorted(needed - spec.released):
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
