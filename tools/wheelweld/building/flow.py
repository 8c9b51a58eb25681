"""From source to merged wheels: build each major, repair, stamp, merge."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from merge_wheels import MergeError, Stamp, merge, stamp_wheel
from wheelweld.building.cache.reuse import Artifact, build_artifact
from wheelweld.building.compiler import find_compiler
from wheelweld.building.request import Request
from wheelweld.config.project import Package, Project
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.toolkit import Toolkit, local_toolkit, provide_toolkit
from wheelweld.environments.pythons import find_python
from wheelweld.errors import WheelweldError, combined
from wheelweld.files import copy_into
from wheelweld.sources.components import builds_per_major, components_in
from wheelweld.sources.snapshot import take_snapshot


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@dataclass(frozen=True)
class Options:
    cuda: Sequence[str] = ()  # as `--cuda` gives them
    python: str | None = None
    jobs: int = field(default_factory=usable_cores)
    repair: bool = False
    dev: bool = False
    debug_info: bool = False
    refresh: bool = False


@dataclass(frozen=True)
class Build:
    """One package's build for one major, or the only build of a pure-Python package."""

    artifact: Artifact
    stamp: Stamp | None
    wheel: Path  # as it goes into the merge
    started: float
    finished: float


@dataclass(frozen=True)
class BuiltWheel:
    package: Package
    path: Path
    builds: tuple[Build, ...]
    notes: tuple[str, ...] = ()

    @property
    def majors(self) -> list[int]:
        return [build.stamp.cuda_major for build in self.builds if build.stamp]

    @property
    def seconds(self) -> float:
        return max(b.finished for b in self.builds) - min(b.started for b in self.builds)


def build(
    project: Project,
    packages: Iterable[Package],
    output_dir: Path,
    options: Options,
    progress: Progress,
    *,
    verify: Callable[[Sequence[BuiltWheel]], None] | None = None,
) -> list[BuiltWheel]:
    """One wheel for each of `packages` and of the siblings that they need, or none at all.

    `verify` sees the wheels before they are delivered, and raises to hold them back.
    """
    output_dir = output_dir.resolve()
    if output_dir.exists() and not output_dir.is_dir():
        raise WheelweldError("the output folder is a file", file=output_dir)
    packages = project.with_siblings(packages)
    with TemporaryDirectory(prefix="wheelweld-") as scratch:
        builds = _Run(project, packages, options, Path(scratch), output_dir, progress).build_all()
        merged = [_merge(package, builds[package], Path(scratch)) for package in packages]
        if verify:
            verify(merged)
        return [replace(wheel, path=copy_into(wheel.path, output_dir)) for wheel in merged]


def _merge(package: Package, builds: tuple[Build, ...], scratch: Path) -> BuiltWheel:
    if builds[0].stamp is None:
        return BuiltWheel(package, builds[0].wheel, builds)
    try:
        result = merge([build.wheel for build in builds], scratch / "merged")
    except MergeError as error:
        raise WheelweldError(f"cannot merge {package.name}: {error}") from error
    return BuiltWheel(package, result.wheel, builds, result.notes)


class _Run:
    """All builds of one command. Each starts when its siblings are done and a job is free."""

    def __init__(
        self,
        project: Project,
        packages: Sequence[Package],
        options: Options,
        scratch: Path,
        output_dir: Path,
        progress: Progress,
    ) -> None:
        self._project = project
        self._options = options
        self._scratch = scratch
        self._progress = progress
        self._majors = project.versions.select(options.cuda)
        self._python = find_python(options.python)
        self._snapshots = {p: take_snapshot(p, without=output_dir) for p in packages}
        own = {p: components_in(p, snapshot.files) for p, snapshot in self._snapshots.items()}
        self._components = {
            package: own[package].union(*(own[sibling] for sibling in project.siblings_of(package)))
            for package in packages
            if builds_per_major(package)
        }
        self._compiler = find_compiler(self._python) if self._components else None
        self._local_toolkit = local_toolkit() if self._components else None
        self._free_jobs = threading.Semaphore(options.jobs)
        self._interrupted = False
        self._futures: dict[Package, dict[Cuda | None, Future[Build]]] = {}

    def build_all(self) -> dict[Package, tuple[Build, ...]]:
        with ThreadPoolExecutor(len(self._snapshots) * len(self._majors) + 1) as pool:
            try:
                for package in self._snapshots:
                    majors = self._majors if package in self._components else [None]
                    self._futures[package] = {
                        cuda: pool.submit(self._build_one, package, cuda) for cuda in majors
                    }
                errors = [f.exception() for fs in self._futures.values() for f in fs.values()]
            finally:
                self._interrupted = True  # after Ctrl-C, the builds that still wait must not start
        if failures := [error for error in errors if isinstance(error, WheelweldError)]:
            raise combined(failures)
        return {p: tuple(f.result() for f in fs.values()) for p, fs in self._futures.items()}

    def _build_one(self, package: Package, cuda: Cuda | None) -> Build:
        toolkit = self._toolkit(cuda, self._components[package]) if cuda else None
        siblings = {
            p.name: self._sibling_wheel(p, cuda) for p in self._project.siblings_of(package)
        }
        unbuilt = dict.fromkeys(p.name for p in self._project.packages if p != package)
        options = self._options
        request = Request(
            self._snapshots[package],
            self._python,
            toolkit,
            self._compiler if cuda else None,
            siblings={**unbuilt, **siblings},
            tokens=tuple(self._scratch / f"job-{job}" for job in range(options.jobs)),
            dev=options.dev and cuda is not None,
            debug_info=options.debug_info and cuda is not None,
            refresh=options.refresh,
        )
        folder = self._scratch / request.label.replace(" ", "-")
        with self._free_jobs:
            if self._interrupted:
                raise KeyboardInterrupt
            started = time.monotonic()
            artifact = build_artifact(request, folder / "built", self._progress)
            stamp = _stamp(request, artifact, cuda)
            wheel = self._finish(request, artifact.path, stamp, folder)
        return Build(artifact, stamp, wheel, started, time.monotonic())

    def _sibling_wheel(self, sibling: Package, cuda: Cuda | None) -> Path:
        builds = self._futures[sibling]
        # A pure sibling has one build; a pure package takes the newest of a compiled sibling's.
        return builds.get(cuda, [*builds.values()][-1]).result().artifact.path

    def _toolkit(self, cuda: Cuda, components: frozenset[str]) -> Toolkit:
        local = self._local_toolkit
        if local and local.major == cuda.major:
            minor_was_asked_for = any(v.startswith(f"{cuda.major}.") for v in self._options.cuda)
            if local.version == cuda.minor_release or not minor_was_asked_for:
                return replace(local, with_cccl="cccl" in components)
        return provide_toolkit(cuda, components, progress=self._progress)

    def _finish(self, request: Request, wheel: Path, stamp: Stamp | None, folder: Path) -> Path:
        package = request.snapshot.package
        if stamp is None and package.settings.per_major is None and "-none-" not in wheel.name:
            raise WheelweldError(
                f"{package.name} looks like pure Python, but built {wheel.name}",
                fix="set per-major = true in [tool.wheelweld], or false if it uses no CUDA",
                file=package.pyproject_file,
            )
        if self._options.repair:
            from wheelweld.building.repair import repair_wheel

            with self._progress.task(f"{request.label}: repair"):
                siblings = [path for path in request.siblings.values() if path]
                wheel = repair_wheel(wheel, folder / "repaired", siblings=siblings)
        try:
            return stamp_wheel(wheel, stamp, folder) if stamp else wheel
        except MergeError as error:
            raise WheelweldError(f"{request.label} built a bad wheel: {error}") from error


def _stamp(request: Request, artifact: Artifact, cuda: Cuda | None) -> Stamp | None:
    if not (cuda and request.toolkit and request.compiler):
        return None
    built_with = artifact.requirements | {"compiler": request.compiler.name}
    bindings = built_with.pop("cuda-bindings")
    floor = cuda.floor or f"{request.toolkit.version}.0"
    return Stamp(cuda.major, request.toolkit.version, bindings, floor, request.dev, built_with)
