"""Narrowing a workflow's jobs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import Package, Project
from wheelweld.errors import UsageError, WheelweldError, suggest
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import without_defaults
from wheelweld.matrix.model import Matrix
from wheelweld.matrix.modes import Mode

# What the CPU part of a job does not depend on.
GPU_KEYS = ("GPU", "GPU_COUNT", "DRIVER", "DRIVER_MODE", "FLAVOR", "RUNNER")


def on_platforms(jobs: Iterable[Job], wanted: Collection[str]) -> list[Job]:
    """`wanted` holds platforms, or `linux` or `windows` for all of theirs."""
    wanted = [name.lower() for name in wanted]
    known = [*PLATFORMS, "linux", "windows"]
    for name in (name for name in wanted if name not in known):
        raise UsageError(f"unknown platform '{name}'", fix=suggest(name, known))
    return [job for job in jobs if not wanted or job["PLATFORM"] in wanted or job.os in wanted]


def in_modes(jobs: Sequence[Job], wanted: Collection[str]) -> list[Job]:
    wanted = [name.lower() for name in wanted]
    present = sorted({job["MODE"] for job in jobs})
    for name in (name for name in wanted if present and name not in present):
        raise WheelweldError(f"no job has the mode '{name}'", fix=suggest(name, present))
    return [job for job in jobs if not wanted or job["MODE"] in wanted]


def packages_of(mode: Mode, project: Project) -> list[str]:
    names = [package.name for package in project.packages]
    for name in mode.packages:
        if name not in names and mode.place:
            raise mode.place.error(f"{project.root} has no package '{name}'", suggest(name, names))
    return [name for name in names if not mode.packages or name in mode.packages]


def packages_in(job: Job, mode: Mode, project: Project) -> list[Package]:
    """Those of the job's mode that serve its major."""
    packages = map(project.package, packages_of(mode, project))
    return [package for package in packages if package.serves(job.variant)]


def with_something_to_test(jobs: Iterable[Job], matrix: Matrix, project: Project) -> list[Job]:
    return [job for job in jobs if packages_in(job, matrix.mode_of(job["MODE"]), project)]


def for_packages(
    jobs: Iterable[Job], wanted: Collection[str], matrix: Matrix, project: Project
) -> list[Job]:
    """The jobs that test any of the `wanted` packages, each narrowed to those."""
    narrowed = []
    for job in jobs:
        tested = packages_in(job, matrix.mode_of(job["MODE"]), project)
        if packages := tuple(package.name for package in tested if package.name in wanted):
            narrowed.append(replace(job, packages=packages))
    return narrowed


def distinct_without_gpu(jobs: Iterable[Job]) -> list[Job]:
    """Of jobs that differ only in their machine, the first."""
    distinct: dict[frozenset[tuple[str, str]], Job] = {}
    for job in jobs:
        values = without_defaults(job.values)
        distinct.setdefault(frozenset(i for i in values.items() if i[0] not in GPU_KEYS), job)
    return list(distinct.values())


def on_hosted_runners(jobs: Iterable[Job], matrix: Matrix) -> list[Job]:
    """The jobs' CPU parts, for a repository with no runners of its own."""
    jobs = distinct_without_gpu(j for j in jobs if not matrix.mode_of(j["MODE"]).needs_gpu)
    return [replace(job, runner=PLATFORMS[job["PLATFORM"]].runner) for job in jobs]
