"""Jobs that the packages' own requirements rule out, found without asking an index."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from wheelweld.config.project import Package, Project
from wheelweld.config.requirements import (
    declared_requirements,
    group_requirements,
    names_for_tests,
    python_requirement,
)
from wheelweld.errors import WheelweldError
from wheelweld.matrix.filters import packages_in
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.model import Matrix
from wheelweld.matrix.modes import Mode


def conflicts(jobs: Iterable[Job], matrix: Matrix, project: Project) -> Iterator[WheelweldError]:
    if not project.packages:
        return
    for job in jobs:
        mode = matrix.mode_of(job["MODE"])
        asked = _asked_for(job)
        for who, requirement in _requirements(job, mode, project):
            key, version = asked.get(canonicalize_name(requirement.name), ("", ""))
            if key and not _admits_one(requirement.specifier, version, job["TORCH_CUDA"]):
                wanted = f"{requirement.name}{requirement.specifier}"
                yield job.place.error(
                    f"{key} is {job[key]}, but {who} requires {wanted}",
                    "change or exclude those jobs, or loosen the requirement",
                )


def _asked_for(job: Job) -> dict[str, tuple[str, str]]:
    """For each project, the key that decides its release, and the start of that release."""
    major = str(job.variant.major)
    # A CUDA build of torch brings a toolkit of its own minor.
    toolkit = major if job["TORCH_VER"] and job["TORCH_CUDA"] != "cpu" else job["CUDA_VER"]
    asked = {
        "python": ("PY_VER", job["PY_VER"].removesuffix("t")),
        "torch": ("TORCH_VER", job["TORCH_VER"]),
        "numba-cuda": ("NUMBA_CUDA", job["NUMBA_CUDA"]),
        "cuda-toolkit": ("CUDA_VER", toolkit),
        "cuda-bindings": ("CUDA_VER", major),
    }
    return {name: pair for name, pair in asked.items() if pair[1] not in ("", "latest")}


@cache
def _admits_one(allowed: SpecifierSet, start: str, local: str) -> bool:
    """Whether `start` is among `allowed`, or else some X.Y.Z that begins with it."""
    numbers = [list(map(str, range(100)))] * (2 - start.count("."))
    releases = (".".join(parts) for parts in product([start], *numbers))
    return any(r in allowed or (local and f"{r}+{local}" in allowed) for r in releases)


def _requirements(job: Job, mode: Mode, project: Project) -> Iterator[tuple[str, Requirement]]:
    """All that the job would install for its packages and its mode, and who asks for each."""
    variant = job.variant
    by_name = {package.name: package for package in project.packages if package.serves(variant)}
    chosen = [by_name[name] for name in job.packages] or packages_in(job, mode, project)
    pending = [(f"MODE {job['MODE']}", Requirement(line)) for line in mode.requires]
    pending += [("", Requirement(f"{p.name}[{variant}]")) for p in project.with_siblings(chosen)]
    tested = [] if mode.suites else chosen
    for package in tested:
        for name in names_for_tests(variant):
            pending.append(("", Requirement(f"{package.name}[{name}]")))
            for owner in filter(None, [package, package.top]):
                who = f"the group {name} of {owner.name}"
                pending += [(who, one) for one in group_requirements(owner, name)]
    seen, markers = set(), job.markers
    for who, requirement in pending:
        if requirement.marker and not requirement.marker.evaluate(markers):
            continue
        if (ours := by_name.get(canonicalize_name(requirement.name))) is None:
            yield who, requirement
            continue
        for extra in ("", *sorted(requirement.extras)):
            if (ours, extra) not in seen:
                seen.add((ours, extra))
                pending += _declared(ours, extra)


def _declared(package: Package, extra: str) -> list[tuple[str, Requirement]]:
    who = f"{package.name}[{extra}]" if extra else package.name
    python = [] if extra else [python_requirement(package)]
    return [(who, one) for one in (*python, *declared_requirements(package, extra))]
