"""The GPUs that a project says its kernels run on: those of its matrix and its `architectures`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from merge_wheels import Variant
from wheelweld.config.project import Project
from wheelweld.cuda import gpus
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import major_of
from wheelweld.matrix.model import MATRIX_FILE


@dataclass(frozen=True)
class GpuTarget:
    name: str
    capability: gpus.Capability | None  # None for a model that the GPU table does not have
    driver: int | None  # the oldest that it may have; None if it knows any PTX


class GpuTargets:
    """The matrix is read only once a wheel turns out to have kernels."""

    def __init__(self, project: Project | None = None) -> None:
        self._project = project

    def of(self, variant: Variant | None, platforms: Sequence[str]) -> list[GpuTarget]:
        found = [*self.of_matrix(variant, platforms), *self._of_versions_file(variant)]
        return list(dict.fromkeys(found))

    def of_matrix(self, variant: Variant | None, platforms: Sequence[str]) -> Iterator[GpuTarget]:
        for job in self._jobs:
            is_for_it = variant is None or variant.fits(job.variant)
            if job["GPU"] and is_for_it and _installs(job, platforms):
                driver = _oldest_possible(job["DRIVER"], job.variant.major)
                yield GpuTarget(job["GPU"], gpus.capability_of(job["GPU"]), driver)

    def _of_versions_file(self, variant: Variant | None) -> Iterator[GpuTarget]:
        if self._project is None:
            return
        for cuda in self._project.versions.cuda:
            if variant and cuda.major == variant.major:
                for listed in cuda.architectures:
                    driver = None if listed.ptx else gpus.oldest_driver(cuda.major)
                    yield GpuTarget(str(listed), listed.capability, driver)

    @cached_property
    def _jobs(self) -> list[Job]:
        if not self._project or not (self._project.root / MATRIX_FILE).is_file():
            return []
        from wheelweld.matrix.planning import plan_workflow
        from wheelweld.matrix.reading import load_matrix

        matrix = load_matrix(self._project.root / MATRIX_FILE)
        return [job for name in matrix.workflows for job in plan_workflow(matrix, name).jobs]


def _installs(job: Job, wheel_platforms: Sequence[str]) -> bool:
    ending = {"amd64": ("x86_64", "amd64"), "arm64": ("aarch64", "arm64")}[job.arch]
    return any(
        tag == "any" or (tag.startswith("win") == (job.os == "windows") and tag.endswith(ending))
        for tag in wheel_platforms
    )


def _oldest_possible(driver: str, major: int) -> int:
    """`latest` names a runner, and machines lag: all that is sure is that it runs every major."""
    if driver[:1].isdigit():
        return major_of(driver)
    return gpus.oldest_driver(major if driver == "earliest" else max(major, gpus.NEWEST_MAJOR))
