"""One job of the test matrix, from an empty environment to its JUnit files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from wheelweld.building import flow as build
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package, Project
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.devices import Gpu, find_gpus
from wheelweld.environments.pythons import Python, find_python
from wheelweld.errors import WheelweldError, combined
from wheelweld.files import remove_tree
from wheelweld.matrix.filters import packages_of
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import PER_THREAD_VARIABLE, major_of
from wheelweld.matrix.model import Matrix, Mode
from wheelweld.sources.components import builds_per_major
from wheelweld.testing.flow import Modules, exercise
from wheelweld.testing.jobs.installing import install_job
from wheelweld.testing.jobs.junit import write_job_report
from wheelweld.testing.jobs.layer import Layer
from wheelweld.testing.jobs.machine import describe_gpus, gpu_fault
from wheelweld.testing.jobs.proof import prove
from wheelweld.testing.jobs.releases import admits, release_range
from wheelweld.testing.jobs.verdict import Selection
from wheelweld.testing.jobs.wheel_folder import MissingWheelError, torch_wheel, wheel_of
from wheelweld.testing.suites import suite_of
from wheelweld.testing.testbed import Testbed, Trial, floors_of, fresh_testbed

RESULTS_FOLDER = "test-results"
_NEVER_INHERITED = (
    "WHEELWELD_REQUIRE_GPU",
    PER_THREAD_VARIABLE,
    "PYTEST_ADDOPTS",
    "PYTEST_PLUGINS",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD",
)


@dataclass(frozen=True)
class Options:
    wheels: Path | None = None
    python: str | None = None
    no_gpu: bool = False
    packages: Sequence[str] = ()


@dataclass
class Result:
    job: Job
    cpu_part_only: bool
    loaded: dict[str, str] = field(default_factory=dict)
    tests: Counter[str] = field(default_factory=Counter)
    error: str = ""


class DoesNotFitError(WheelweldError):
    """The job is sound, and this is not the machine for it."""


@dataclass
class JobRunner:
    matrix: Matrix
    project: Project
    options: Options
    scratch: Path
    progress: Progress

    def why_unfit(self, job: Job) -> str | None:
        """Why this machine, with these options, cannot run the job."""
        try:
            python, tested = self._check_fit(job), self._tested(job)
            for package in self.project.with_siblings(tested):
                if self.options.wheels:
                    wheel_of(package.name, self.options.wheels, python)
        except (DoesNotFitError, MissingWheelError) as error:
            return error.cause
        return None

    def run(self, job: Job) -> Result:
        result = Result(job, cpu_part_only=self.options.no_gpu and bool(job["GPU"]))
        reports = self.project.root / RESULTS_FOLDER / job.id
        remove_tree(reports)
        try:
            self._run(result, reports)
        except WheelweldError as error:
            result.error = str(error)
        # No package's name starts with an underscore.
        write_job_report(reports / "_job.xml", job.id, result.loaded, result.error)
        return result

    def _run(self, result: Result, reports: Path) -> None:
        job = result.job
        if self._uses_gpu(job):
            result.loaded |= describe_gpus(self._gpus)
        python, tested = self._check_fit(job), self._tested(job)
        trial, mode = self._trial(job, tested, python), self._mode(job)
        result.loaded["python"] = f"{python.build.split()[0]} ({python.executable})"
        selection = Selection(mode, self._uses_gpu(job), result.cpu_part_only)
        arguments = [*selection.pytest_arguments, "-o", f"junit_suite_name={job.id}"]
        suites = [
            suite_of(package, [*arguments, f"--junitxml={reports / package.name}.xml"])
            for package in tested
            if package.settings.test_paths != ()
        ]
        folder = self.options.wheels
        torch = torch_wheel(job, folder, python) if folder and job["TORCH_VER"] else None
        with fresh_testbed(python) as empty:
            empty = empty.with_settings({"CUDA_PATH": None, "CUDA_HOME": None})
            installed = install_job(
                job, trial, empty, mode.requires, self._layer, torch, self.progress
            )
            result.loaded["toolkit"] = installed.toolkit

            def record(testbed: Testbed, modules: Modules) -> None:
                result.loaded |= prove(job, trial, installed.bindings, testbed, modules)

            testbed = installed.testbed.with_settings(self._settings(job))
            runs = list(exercise(testbed, trial, suites, self.progress, record).runs.values())
        result.tests = sum((run.counts for run in runs), Counter())
        if faults := list(selection.faults(runs)):
            raise combined(faults)

    def _check_fit(self, job: Job) -> Python:
        if job["PLATFORM"] != (here := host_platform().name):
            raise DoesNotFitError(f"the job is for {job['PLATFORM']}, and this machine is {here}")
        if self._uses_gpu(job) and (fault := gpu_fault(job, self._gpus)):
            raise DoesNotFitError(fault, fix="give --no-gpu to run the job's CPU part")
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
        return self.matrix.modes[job["MODE"]]

    def _tested(self, job: Job) -> list[Package]:
        if not self.project.packages:
            raise WheelweldError(f"there is no package in {self.project.root}")
        of_mode = [
            self.project.package(name) for name in packages_of(self._mode(job), self.project)
        ]
        wanted = [self.project.package(name) for name in self.options.packages]
        if tested := [package for package in of_mode if not wanted or package in wanted]:
            return tested
        raise DoesNotFitError(f"MODE {job['MODE']} tests none of the packages of --packages")

    def _wheels(self, tested: Sequence[Package], python: Python) -> dict[Package, Path]:
        if folder := self.options.wheels:
            needed = self.project.with_siblings(tested)
            return {package: wheel_of(package.name, folder, python) for package in needed}
        options = build.Options(python=str(python.executable))
        built = build.build(self.project, tested, self.scratch, options, self.progress)
        return {wheel.package: wheel.path for wheel in built}

    def _trial(self, job: Job, tested: Sequence[Package], python: Python) -> Trial:
        major, wheels = major_of(job["CUDA_VER"]), self._wheels(tested, python)
        for package, wheel in wheels.items():
            _require_build(package, wheel, major)
        floor = next((c.floor for c in self.project.versions.cuda if c.major == major), None)
        return Trial(wheels, Cuda(major, job["CUDA_VER"], floor), job["BINDINGS"], tested)

    def _settings(self, job: Job) -> dict[str, str | None]:
        """Whatever the caller's shell has, these are the job's to say."""
        settings: dict[str, str | None] = dict.fromkeys(_NEVER_INHERITED)
        settings["WHEELWELD_TEST_CUDA_VERSION"] = job["CUDA_VER"]
        if self._uses_gpu(job):
            settings["WHEELWELD_REQUIRE_GPU"] = "1"
        else:
            settings["CUDA_VISIBLE_DEVICES"] = "-1"
        return settings | job.variables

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
