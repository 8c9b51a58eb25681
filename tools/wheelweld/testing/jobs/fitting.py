"""From a job of the matrix to one that is ready on this machine, or why it cannot be."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package, Project
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.devices import Gpu, find_gpus
from wheelweld.environments.pythons import Python, find_python
from wheelweld.errors import WheelweldError
from wheelweld.matrix.filters import packages_in
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import major_of
from wheelweld.matrix.model import Matrix
from wheelweld.matrix.modes import Mode
from wheelweld.sources.components import builds_per_major
from wheelweld.testing.jobs.layer import Layer
from wheelweld.testing.jobs.machine import describe_gpus, gpu_fault
from wheelweld.testing.jobs.ready import ReadyJob
from wheelweld.testing.jobs.releases import admits, release_range
from wheelweld.testing.jobs.verdict import Selection
from wheelweld.testing.testbed import Trial, floors_of


@dataclass(frozen=True)
class Options:
    wheels: Path | None = None
    python: str | None = None
    no_gpu: bool = False
    packages: Sequence[str] = ()
    replay: Path | None = None
    blame: Path | None = None
    keep: bool = False
    # The packages of a tag's release, if `wheels` is one. Its users get the others from the index.
    released: Collection[str] = ()


class DoesNotFitError(WheelweldError):
    """The job is sound, and this is not the machine for it."""


@dataclass
class Fitter:
    matrix: Matrix
    project: Project
    options: Options

    def fit(self, job: Job) -> tuple[Python, list[Package]]:
        """The job's Python, and the packages that it is about."""
        return self._check_fit(job), self._packages(job)

    def with_own_siblings(self, job: Job, packages: Sequence[Package]) -> list[Package]:
        """`packages`, and those of their siblings that do not come from the index."""
        major, released = major_of(job["CUDA_VER"]), self.options.released
        return [
            package
            for package in self.project.with_siblings(packages)
            if package in packages
            or (package.serves(major) and (package.name in released or not released))
        ]

    def ready(self, job: Job, wheels: Mapping[Package, Path], progress: Progress) -> ReadyJob:
        (python, packages), mode, major = self.fit(job), self._mode(job), major_of(job["CUDA_VER"])
        for package, wheel in wheels.items():
            _require_build(package, wheel, major)
        floor = next((c.floor for c in self.project.versions.cuda if c.major == major), None)
        cuda = Cuda(major, job["CUDA_VER"], floor)
        trial = Trial(wheels, cuda, job["BINDINGS"], () if mode.suites else packages)
        selection = Selection(mode, self._uses_gpu(job), self.cpu_part_only(job))
        return ReadyJob(job, selection, trial, python, self._layer, self.project.root, progress)

    def cpu_part_only(self, job: Job) -> bool:
        return self.options.no_gpu and bool(job["GPU"])

    def gpu_facts(self, job: Job) -> dict[str, str]:
        return describe_gpus(self._gpus) if self._uses_gpu(job) else {}

    def _check_fit(self, job: Job) -> Python:
        if job["PLATFORM"] != (here := host_platform().name):
            raise DoesNotFitError(f"the job is for {job['PLATFORM']}, and this machine is {here}")
        has_cpu_part = not self.matrix.mode_of(job["MODE"]).needs_gpu
        if self._uses_gpu(job) and (fault := gpu_fault(job, self._gpus)):
            fix = "give --no-gpu to run the job's CPU part" if has_cpu_part else ""
            raise DoesNotFitError(fault, fix=fix)
        if self.cpu_part_only(job) and not has_cpu_part:
            raise DoesNotFitError(f"MODE {job['MODE']} needs a GPU, and has no CPU part")
        python = self._python(job["PY_VER"])
        torch = self._layer.torch if self._layer and job["TORCH_VER"] else None
        if torch and not admits(release_range(job["TORCH_VER"]), torch.version):
            raise DoesNotFitError(
                f"the job asks for torch {job['TORCH_VER']}, and --python has {torch.version}",
                fix="give another interpreter, or leave out --python",
            )
        return python

    def _python(self, version: str) -> Python:
        if self._given_python and self._given_python.version != version:
            raise DoesNotFitError(
                f"the job is for Python {version}, and --python is {self._given_python.version}"
            )
        try:
            return self._given_python or find_python(version)
        except WheelweldError as error:
            raise DoesNotFitError(error.cause, fix=error.fix) from error

    def _mode(self, job: Job) -> Mode:
        if job["MODE"] not in self.matrix.modes:
            raise job.place.error(
                f"wheelweld does not know what MODE {job['MODE']} tests", "add it under `modes:`"
            )
        mode = self.matrix.modes[job["MODE"]]
        if mode.needs_gpu and not job["GPU"]:
            raise job.place.error(f"MODE {job['MODE']} needs a GPU", "give the job a GPU")
        if job["MODE"] == "nightly-pytorch" and not job["TORCH_VER"]:
            cause = "MODE nightly-pytorch tests beside torch, and the job has none"
            raise job.place.error(cause, "give it TORCH_VER and TORCH_CUDA")
        return mode

    def _packages(self, job: Job) -> list[Package]:
        if not self.project.packages:
            raise WheelweldError(f"there is no package in {self.project.root}")
        if not (serving := packages_in(job, self._mode(job), self.project)):
            cause = f"no package of MODE {job['MODE']} serves CUDA {major_of(job['CUDA_VER'])}"
            raise DoesNotFitError(cause)
        wanted = [self.project.package(name) for name in self.options.packages]
        if tested := [package for package in serving if not wanted or package in wanted]:
            return tested
        raise DoesNotFitError(f"MODE {job['MODE']} tests none of the packages of --packages")

    def _uses_gpu(self, job: Job) -> bool:
        return bool(job["GPU"]) and not self.options.no_gpu

    @cached_property
    def _gpus(self) -> list[Gpu]:
        return find_gpus()

    @cached_property
    def _given_python(self) -> Python | None:
        return find_python(self.options.python) if self.options.python else None

    @cached_property
    def _layer(self) -> Layer | None:
        return Layer.of(self._given_python) if self._given_python else None


def _require_build(package: Package, wheel: Path, major: int) -> None:
    majors = list(floors_of(wheel))
    if not majors and builds_per_major(package):
        raise WheelweldError(
            "the wheel does not say which CUDA major it was built for",
            fix="make it with `wheelweld build` or `wheelweld merge`",
            file=wheel,
        )
    if majors and major not in majors:
        held = ", ".join(map(str, majors))
        raise WheelweldError(f"the wheel has no build for CUDA {major}, only {held}", file=wheel)
