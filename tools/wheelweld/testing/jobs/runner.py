"""One job of the test matrix, from an empty environment to its folder of results."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wheelweld import secrets
from wheelweld.buildcache.builder import local_builder
from wheelweld.building.flow import build
from wheelweld.building.spec import NO_CACHE, CachePolicy, Options
from wheelweld.config.project import Package
from wheelweld.console import Progress
from wheelweld.environments.pythons import Python
from wheelweld.errors import WheelweldError
from wheelweld.files import copy_into, remove_tree
from wheelweld.git import make_ignored_folder
from wheelweld.matrix.jobs import Job
from wheelweld.testing.entering import write_entrance
from wheelweld.testing.jobs.blame import Run, assign_blame
from wheelweld.testing.jobs.fitting import (
    DoesNotFitError,
    Fitter,
    MissingWheelError,
    torch_wheel,
    wheel_of,
)
from wheelweld.testing.jobs.installing import locked_wheels
from wheelweld.testing.jobs.lock import LOCK_FILE, Lock, read_lock, write_lock
from wheelweld.testing.jobs.ready import ReadyJob
from wheelweld.testing.jobs.result import RESULTS_FOLDER, JobFolder, Result
from wheelweld.testing.junit import write_job_report
from wheelweld.testing.suites import WHOLE_JOB
from wheelweld.testing.testbed import files_of


@dataclass
class JobRunner:
    fitter: Fitter
    scratch: Path
    progress: Progress

    def why_unfit(self, job: Job) -> str | None:
        """Why this machine, with these options, cannot run the job."""
        # Any other fault is the job's own, and fails it when it is run.
        with suppress(WheelweldError):
            try:
                python, packages = self.fitter.fit(job)
                if not self._replayed(job) and self.fitter.options.wheels:
                    self._wheels(job, packages, python)
            except (DoesNotFitError, MissingWheelError) as error:
                return error.cause
        return None

    def run(self, job: Job) -> Result:
        folder, ready = JobFolder(self.fitter.project.root / RESULTS_FOLDER / job.id), None
        result = Result(job, folder.path, self.fitter.cpu_part_only(job))
        secrets.remember(job.variables)
        self._start(result, folder)
        try:
            result.evidence.loaded |= self.fitter.gpu_facts(job)
            ready, lock = self._prepare(job, folder)
            self._run(ready, lock, result, folder)
        except WheelweldError as error:
            result.error = str(error)
        # No package's name starts with an underscore.
        write_job_report(folder.path / "_job.xml", job.id, result.evidence.loaded, result.error)
        folder.write_result(result.as_json())  # now too, in case the reruns run out of time
        if self.fitter.options.blame:
            self._blame(ready, result, folder)
            folder.write_result(result.as_json())
        if not result.error:
            remove_tree(folder.carried.path)
        return result

    def _start(self, result: Result, folder: JobFolder) -> None:
        """The earlier results may be the very folder that this run fills: check them first."""
        job, good = result.job, None
        if replayed := self._replayed(job):
            self._locked_wheels(job, self.fitter.fit(job)[1], read_lock(replayed.path))
            good = replayed.last_good()
        if given := self.fitter.options.blame:
            earlier = JobFolder.find(given, job.id)
            result.blame.earlier = earlier.verdict
            if good := earlier.last_good():
                read_lock(good.path)
        make_ignored_folder(folder.path.parent)
        folder.start_afresh(replayed, good)

    def _replayed(self, job: Job) -> JobFolder | None:
        if not (given := self.fitter.options.replay):
            return None
        if not (replayed := JobFolder.find(given, job.id)).has_lock:
            raise DoesNotFitError(
                f"{given} has no {LOCK_FILE} of this job",
                fix="give the test-results/ of a run that got as far as installing",
            )
        return replayed

    def _prepare(self, job: Job, folder: JobFolder) -> tuple[ReadyJob, Lock | None]:
        python, packages = self.fitter.fit(job)
        lock = self._lock_in(folder) if self.fitter.options.replay else None
        if lock:
            wheels = self._locked_wheels(job, packages, lock)
        else:
            found = self._wheels(job, packages, python)
            for file in (file for wheel in found.values() for file in files_of(wheel)):
                copy_into(file, folder.wheels)
            wheels = {package: folder.wheels / wheel.name for package, wheel in found.items()}
        return self.fitter.ready(job, wheels, self.progress), lock

    def _run(self, ready: ReadyJob, lock: Lock | None, result: Result, folder: JobFolder) -> None:
        options, python, loaded = self.fitter.options, ready.python, result.evidence.loaded
        loaded["python"] = f"{python.build.split()[0]} ({python.executable})"
        with ready.testbed(folder.environment if options.keep else None) as empty:
            if lock:
                loaded["replay"] = str(options.replay)
                installed = ready.install_lock(empty, lock)
            else:
                torch = None
                if options.wheels and ready.job["TORCH_VER"]:
                    torch = torch_wheel(ready.job, options.wheels, python)
                installed = ready.install(empty, torch)
                write_lock(installed.lock, folder.path)
            result.lock, result.held_back = installed.lock, installed.held_back
            loaded["toolkit"] = installed.toolkit
            if options.keep:
                variant = installed.trial.variant
                result.entrance = write_entrance(installed.testbed, folder.environment, variant)
            ready.test(installed, result.evidence, folder.path)

    def _blame(self, ready: ReadyJob | None, result: Result, folder: JobFolder) -> None:
        good = folder.carried.result()
        if not good:
            given = self.fitter.options.blame
            result.blame.doubts.append(f"{given} has no good run of this job to compare with")
        elif ready and result.lock:
            before = Run(self._lock_in(folder.carried), good["loaded"])
            failures = frozenset(result.evidence.failures)
            if result.error and not failures:
                failures = frozenset([WHOLE_JOB])
            assign_blame(
                result.blame, ready, before, Run(result.lock, result.evidence.loaded), failures
            )

    def _lock_in(self, folder: JobFolder) -> Lock:
        lock, wheels = read_lock(folder.path), self.fitter.options.wheels
        return lock.with_missing_from(wheels) if wheels else lock

    def _locked_wheels(
        self, job: Job, packages: Sequence[Package], lock: Lock
    ) -> dict[Package, Path]:
        by_file = {name for name, locked in lock.packages.items() if locked.file}
        own = self.fitter.with_own_siblings(job, packages)
        return locked_wheels(lock, (p for p in own if p in packages or p.name in by_file))

    def _wheels(self, job: Job, packages: Sequence[Package], python: Python) -> dict[Package, Path]:
        own = self.fitter.with_own_siblings(job, packages)
        if folder := self.fitter.options.wheels:
            return {package: wheel_of(package.name, folder, python) for package in own}
        project = self.fitter.project
        cache = NO_CACHE if self.fitter.options.no_cache else CachePolicy()
        options = Options(pythons=[python], cache=cache)
        builder = local_builder(project, options, self.progress)
        built = build(project, own, self.scratch, options, builder, self.progress)
        return {wheel.package: wheel.path for wheel in built if wheel.package in own}
