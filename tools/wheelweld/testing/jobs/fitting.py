"""From a job of the matrix to one that is ready on this machine, or why it cannot be."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from merge_wheels import Variant
from wheelweld.checking.findings import majors_of
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package, Project
from wheelweld.config.requirements import with_packages_for_tests
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.devices import Gpu, find_gpus
from wheelweld.cuda.torch import major_of_build
from wheelweld.environments.pythons import Python, find_python
from wheelweld.errors import WheelweldError
from wheelweld.matrix.builtin_rules import capability_fault
from wheelweld.matrix.filters import packages_in
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import major_of
from wheelweld.matrix.model import Matrix
from wheelweld.matrix.modes import Mode
from wheelweld.sources.components import builds_per_major
from wheelweld.testing.jobs.installing import Layer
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
    no_cache: bool = False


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
        released = self.options.released
        return [
            package
            for package in self.project.with_siblings(
                with_packages_for_tests(self.project, packages)
            )
            if package in packages
            or (package.serves(job.variant) and (package.name in released or not released))
        ]

    def ready(self, job: Job, wheels: Mapping[Package, Path], progress: Progress) -> ReadyJob:
        python, packages = self.fit(job)
        mode, major = self._mode(job), major_of(job["CUDA_VER"])
        floor = next((c.floor for c in self.project.versions.cuda if c.major == major), None)
        cuda = Cuda(major, job["CUDA_VER"], floor)
        asked = Variant.for_torch(major, job["TORCH_VER"])
        for package, wheel in wheels.items():
            _require_build(package, wheel, asked)
        trial = Trial(wheels, cuda, job["BINDINGS"], () if mode.suites else packages)
        # A job that names no torch tests the newest that there is a build for.
        trial = replace(trial, torch=trial.for_each_torch()[-1].torch)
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


def _require_build(package: Package, wheel: Path, variant: Variant) -> None:
    variants = list(floors_of(wheel))
    if not variants and builds_per_major(package):
        raise WheelweldError(
            "the wheel does not say which CUDA major it was built for",
            fix="make it with `wheelweld build` or `wheelweld merge`",
            file=wheel,
        )
    if variants and not any(map(variant.fits, variants)):
        wanted = variant if any(other.torch for other in variants) else variant.of_major
        cause = f"the wheel has no build for CUDA {majors_of([wanted])}, only {majors_of(variants)}"
        raise WheelweldError(cause, file=wheel)


def describe_gpus(gpus: Sequence[Gpu]) -> dict[str, str]:
    """For the job's record."""
    facts = {
        "gpu": [gpu.name for gpu in gpus],
        "driver": list(dict.fromkeys(gpu.driver or "unknown" for gpu in gpus)),
        "driver-mode": [gpu.driver_mode for gpu in gpus if gpu.driver_mode],
    }
    return {name: ", ".join(values) for name, values in facts.items() if values}


def gpu_fault(job: Job, gpus: Sequence[Gpu]) -> str | None:
    """Why `gpus` cannot stand in for the job's. Any model can, so that a laptop can rerun it."""
    count, cuda = int(job["GPU_COUNT"]), job["CUDA_VER"]
    if len(gpus) < count:
        needed = "a GPU" if count == 1 else f"{count} GPUs"
        return f"the job needs {needed}, and this machine has {len(gpus) or 'none'}"
    for gpu in gpus[:count]:
        if gpu.newest_major < major_of(cuda):
            return f"this machine's driver runs CUDA {gpu.newest_major} at most, not {cuda}"
        if fault := capability_fault(gpu.name, gpu.capability, cuda) or _driver_fault(job, gpu):
            return fault
    return None


def _driver_fault(job: Job, gpu: Gpu) -> str | None:
    """`latest` and `earliest` name runners, so no version contradicts them."""
    version, mode = job["DRIVER"], job["DRIVER_MODE"]
    if version[:1].isdigit() and not _starts_with(gpu.driver, version):
        wanted, found = f"driver {version}", gpu.driver
    elif mode and mode != gpu.driver_mode:
        wanted, found = f"driver mode {mode}", gpu.driver_mode
    else:
        return None
    instead = f"this machine has {found}" if found else "nvidia-smi does not tell this machine's"
    return f"the job is for {wanted}, and {instead}"


def _starts_with(version: str, start: str) -> bool:
    whole, first = ([int(n) for n in re.findall(r"\d+", text)] for text in (version, start))
    return whole[: len(first)] == first


class MissingWheelError(WheelweldError):
    """The folder has no wheel of a package for this Python and platform."""


def wheel_of(name: str, folder: Path, python: Python) -> Path:
    found = [path for path, _ in _installable(name, folder, python)]
    if not found:
        raise MissingWheelError(
            f"{folder} has no wheel of {name} for Python {python.version} on this platform",
            fix=f"run `wheelweld build --python {python.version}`, or leave out --wheels",
        )
    return _the_only(found, name)


def torch_wheel(job: Job, folder: Path, python: Python) -> Path | None:
    """The job's build of torch, if it was put beside the wheels under test."""
    wanted = release_range(job["TORCH_VER"])

    def is_the_build(version: Version) -> bool:
        if job["TORCH_CUDA"]:
            return version.local == job["TORCH_CUDA"]
        return major_of_build(str(version)) == job.variant.major

    found = [
        path
        for path, version in _installable("torch", folder, python)
        if version.public in wanted and is_the_build(version)
    ]
    return _the_only(found, "torch") if found else None


def _the_only(wheels: Sequence[Path], name: str) -> Path:
    if len(wheels) > 1:
        raise WheelweldError(
            f"more than one wheel of {name} fits: {', '.join(map(str, wheels))}",
            fix="remove all but the one to test",
        )
    return wheels[0]


def _installable(name: str, folder: Path, python: Python) -> list[tuple[Path, Version]]:
    if not folder.is_dir():
        raise WheelweldError("there is no such folder of wheels", file=folder)
    release = tuple(map(int, python.version.removesuffix("t").split(".")))
    supported = {
        *tags.cpython_tags(release, abis=[python.tag]),
        *tags.compatible_tags(release, python.tag.removesuffix("t")),
    }
    found = []
    for path in sorted(folder.glob("*.whl")):
        try:
            project, version, _, offered = parse_wheel_filename(path.name)
        except InvalidWheelFilename as error:
            raise WheelweldError(str(error), fix="rename or remove it", file=path) from error
        if project == name and offered & supported:
            found.append((path, version))
    return found
