"""Narrowing a workflow's jobs: by platform, mode and runner, and to what a change can break."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from wheelweld import process
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import Package, Project, packages_named
from wheelweld.errors import UsageError, WheelweldError, suggest
from wheelweld.git import NoRepositoryError, git
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import without_defaults
from wheelweld.matrix.model import Matrix
from wheelweld.matrix.modes import Mode
from wheelweld.sources.listing import is_built, source_files

# What the CPU part of a job does not depend on.
GPU_KEYS = ("GPU", "GPU_COUNT", "DRIVER", "DRIVER_MODE", "FLAVOR", "RUNNER")

_LARGEST_SCRIPT = 2**20


def on_platforms(jobs: Iterable[Job], wanted: Collection[str]) -> list[Job]:
    """`wanted` holds platforms, or `linux` or `windows` for all of theirs."""
    wanted = [name.lower() for name in wanted]
    known = [*PLATFORMS, "linux", "windows"]
    for name in wanted:
        if name not in known:
            raise UsageError(f"unknown platform '{name}'", fix=suggest(name, known))
    return [job for job in jobs if not wanted or job["PLATFORM"] in wanted or job.os in wanted]


def in_modes(jobs: Sequence[Job], wanted: Collection[str]) -> list[Job]:
    wanted = [name.lower() for name in wanted]
    present = sorted({job["MODE"] for job in jobs})
    for name in wanted:
        if present and name not in present:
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


def changed_files(folder: Path, ref: str) -> list[Path]:
    """What differs from the last commit in common with `ref`, work in progress included."""
    try:
        folder = Path(git(folder, "rev-parse", "--show-toplevel").rstrip("\n")).resolve()
    except NoRepositoryError as error:
        raise WheelweldError(
            f"--changed-since needs a git checkout, and {folder} is none"
        ) from error
    try:
        commit = git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        base = git(folder, "merge-base", commit.strip(), "HEAD").strip()
    except process.CommandError as error:
        raise UsageError(
            f"git knows no commit '{ref}' that shares a history with this checkout",
            fix="check the name; a shallow clone needs `git fetch --unshallow` or `fetch-depth: 0`",
        ) from error
    # Without --no-renames, a file that moved out of a package would not count against it.
    names = git(folder, "diff", "--name-only", "--no-renames", "-z", base, "--")
    names += git(folder, "ls-files", "--others", "--exclude-standard", "-z")
    return [folder / name for name in names.split("\0") if name]


def affected_packages(project: Project, files: Iterable[Path]) -> list[str]:
    """The packages that hold `files`, and their dependants. A file of none affects them all."""
    inputs = {package.name: _inputs(package, project) for package in project.packages}
    affected: set[str] = set()
    for file in files:
        users = [name for name in inputs if any(map(file.is_relative_to, inputs[name]))]
        in_package = any(file.is_relative_to(package.path) for package in project.packages)
        affected.update(users if in_package else inputs)
    needs = {package.name: _needs(package, project) for package in project.packages}
    while dependants := {name for name in needs.keys() - affected if needs[name] & affected}:
        affected |= dependants
    return [name for name in inputs if name in affected]


def _needs(package: Package, project: Project) -> set[str]:
    """Its siblings, and those that only an extra or a dependency group asks for."""
    extras = package.pyproject.get("project", {}).get("optional-dependencies", {})
    groups = package.pyproject.get("dependency-groups", {})
    lines = (line for listed in (*extras.values(), *groups.values()) for line in listed)
    names = (re.match(r"\s*([\w.-]+)", line) for line in lines if isinstance(line, str))
    optional = packages_named((name[1] for name in names if name), project.packages)
    return {*package.siblings, *(other.name for other in optional)}


def _inputs(package: Package, project: Project) -> list[Path]:
    """Its folder, and what it reaches in others through its build, its settings or links."""
    patterns = (*package.settings.extra_inputs, *(package.settings.test_paths or ()))
    reached = [_before_wildcards(package.path / pattern) for pattern in patterns]
    reached += _folders_named_by(package, project)
    links = (path for path in package.path.rglob("*") if path.is_symlink())
    return [path.resolve() for path in (package.path, *reached, *links)]


def _folders_named_by(package: Package, project: Project) -> list[Path]:
    """Only a build shows what it reads. Any package whose folder it names in a path counts."""
    files = (file for file in source_files(package.path) if is_built(package.path, file))
    text = b"\n".join(file.read_bytes() for file in files if file.stat().st_size < _LARGEST_SCRIPT)
    for pattern in package.settings.extra_inputs:  # which says more than the folder
        text = text.replace(pattern.encode(), b"")
    folders = (other.path for other in project.packages if other != package)
    return [
        folder
        for folder in folders
        if re.search(rb"""(?:/|[/,(] ?["'])%s[/"']""" % re.escape(os.fsencode(folder.name)), text)
    ]


def _before_wildcards(pattern: Path) -> Path:
    """The folder that holds every match, deleted ones too."""
    return next(path for path in (pattern, *pattern.parents) if not set("*?[") & set(str(path)))
