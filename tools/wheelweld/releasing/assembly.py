"""The files of a release: sdist, then for each major cibuildwheel, repair and stamp, then merge."""

import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from merge_wheels import MergeError, Stamp, merge, stamp_wheel
from wheelweld import files, process
from wheelweld.building import archives
from wheelweld.building.cache.reuse import Artifact, build_artifact
from wheelweld.building.container import cibuildwheel
from wheelweld.building.container.wheelhouse import fetch_wheelhouse
from wheelweld.building.diagnosis import build_failure
from wheelweld.building.distributions import Distribution, read_distribution
from wheelweld.building.request import Request
from wheelweld.config.project import Package, Project, load_package
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.toolkit import Toolkit, provide_toolkit
from wheelweld.environments.cache import cache_folder, locked
from wheelweld.environments.pythons import find_python
from wheelweld.errors import WheelweldError, combined
from wheelweld.releasing.verification import COMMIT, PYTHON
from wheelweld.sources.components import builds_per_major, components_of
from wheelweld.sources.snapshot import take_snapshot


@dataclass(frozen=True)
class _Built:
    """A wheel that is ready to be stamped, and the version of all that went into it."""

    wheel: Path
    built_with: Mapping[str, str]


class ReleaseBuilder:
    """Builds packages into `scratch`. Each must come after its siblings."""

    def __init__(
        self,
        project: Project,
        scratch: Path,
        commit: str | None,
        output_dir: Path,
        progress: Progress,
    ) -> None:
        self.finished: list[Distribution] = []
        self._project = project
        self._scratch = scratch
        self._commit = commit
        self._output_dir = output_dir
        self._progress = progress
        self._newest = project.versions.cuda[-1]
        # What dependants build against under each major.
        self._unmerged: dict[Cuda, list[Distribution]] = {c: [] for c in project.versions.cuda}

    def build_sdist(self, package: Package) -> Distribution:
        # A setup.py may cythonize whatever it is asked for, so this build gets a toolkit too.
        built = self._build_here(package, package, "sdist", self._newest)
        sdist = read_distribution(archives.repack_sdist(built.path, self._scratch / "files"))
        if sdist.name != package.name:
            raise WheelweldError(
                f"builds {sdist.name}, and a release must know that name beforehand",
                file=package.path,
                fix=f'set name = "{sdist.name}" in the [project] table of its pyproject.toml',
            )
        self.finished.append(sdist)
        return sdist

    def build_wheels(
        self, package: Package, sdist: Distribution, targets: Sequence[Target]
    ) -> None:
        per_major = builds_per_major(package)
        if not per_major:
            wheel = self._build_pure(package, sdist, self._newest).wheel
            if read_distribution(wheel).is_portable:
                self._keep_for_every_major(wheel)
            elif package.settings.per_major is None:
                raise WheelweldError(
                    f"{package.name} looks like pure Python, but built {wheel.name}",
                    fix="set per-major = true in [tool.wheelweld], or false if it uses no CUDA",
                    file=package.pyproject_file,
                )
        for target in filter(sdist.supports, targets):
            if any(done.name == package.name and done.serves(target) for done in self.finished):
                continue  # by a pure wheel, or an older Python's abi3 wheel
            build = partial(self._build_for_target, package, sdist, target)
            if not per_major:
                self._keep_for_every_major(build(self._newest).wheel)
                continue
            try:
                self._merge(package, self._for_each_major(build))
            except cibuildwheel.PureWheelError:  # Python code that differs between the majors
                self._merge(
                    package, self._for_each_major(partial(self._build_pure, package, sdist))
                )

    def _keep_for_every_major(self, wheel: Path) -> None:
        kept = read_distribution(files.copy_into(wheel, self._scratch / "files"))
        self.finished.append(kept)
        for wheels in self._unmerged.values():
            wheels.append(kept)

    def _for_each_major(self, build: Callable[[Cuda], _Built]) -> dict[Cuda, _Built]:
        with ThreadPoolExecutor() as pool:
            jobs = {cuda: pool.submit(build, cuda) for cuda in self._unmerged}
        if errors := [
            e for job in jobs.values() if isinstance(e := job.exception(), WheelweldError)
        ]:
            raise combined(errors)
        return {cuda: job.result() for cuda, job in jobs.items()}

    def _merge(self, package: Package, builds: Mapping[Cuda, _Built]) -> None:
        try:
            stamped = {
                cuda: stamp_wheel(
                    built.wheel, self._stamp(cuda, built), self._folder("stamped", cuda)
                )
                for cuda, built in builds.items()
            }
            merged = merge(list(stamped.values()), self._scratch / "files")
        except MergeError as error:
            raise WheelweldError(f"cannot merge {package.name}: {error}") from error
        self.finished.append(read_distribution(merged.wheel))
        for cuda, wheel in stamped.items():
            self._unmerged[cuda].append(read_distribution(wheel))

    def _stamp(self, cuda: Cuda, built: _Built) -> Stamp:
        facts = {**built.built_with, **({COMMIT: self._commit} if self._commit else {})}
        bindings = facts.pop("cuda-bindings")
        return Stamp(
            cuda.major, cuda.minor_release, bindings, cuda.bindings_floor, built_with=facts
        )

    def _build_pure(self, package: Package, sdist: Distribution, cuda: Cuda) -> _Built:
        source = archives.unpack_sdist(sdist.path, self._folder(f"source/{package.name}", cuda))
        built = self._build_here(package, load_package(source), "wheel", cuda)
        wheel = archives.repack_wheel(built.path, self._folder("built", cuda))
        return _Built(wheel, built.requirements)

    def _build_here(
        self, package: Package, source: Package, kind: Literal["wheel", "sdist"], cuda: Cuda
    ) -> Artifact:
        """An sdist or a pure wheel, which need no container."""
        names = {sibling.name for sibling in self._project.siblings_of(package)}
        siblings = {wheel.name: wheel.path for wheel in self._unmerged[cuda] if wheel.name in names}
        request = Request(
            take_snapshot(source, without=self._output_dir),
            find_python(),
            self._toolkit(package, cuda) if builds_per_major(package) else None,
            siblings={name: self._retagged(wheel, cuda) for name, wheel in siblings.items()},
            distribution=kind,
            refresh=True,  # or parts with caches of different ages would differ
        )
        return build_artifact(request, self._folder("raw", cuda), self._progress)

    def _retagged(self, wheel: Path, cuda: Cuda) -> Path:
        """A copy that installs here, whatever it was built for, to lend its headers and .pxd."""
        copy = files.copy_into(wheel, self._folder("retagged", cuda))
        tags = ["--python-tag=py3", "--abi-tag=none", "--platform-tag=any"]
        name = process.run([sys.executable, "-P", "-m", "wheel", "tags", *tags, copy])
        return copy.with_name(name.strip())

    def _build_for_target(
        self, package: Package, sdist: Distribution, target: Target, cuda: Cuda
    ) -> _Built:
        label = f"{package.name} cu{cuda.major} {target.identifier}"
        # One path for every checkout: with no container, as on Windows, it gets into the binaries.
        home = cache_folder("releases") / label.replace(" ", "-")
        stage, log = home / "stage", home / "build.log"
        toolkit = self._toolkit(package, cuda, target)
        siblings = self._sibling_wheels(package, target, cuda)
        with locked(home), self._progress.task(label):
            files.remove_tree(home)
            source = archives.unpack_sdist(sdist.path, stage / "source")
            try:
                wanted = cibuildwheel.build_requirements(source)
                wheelhouse = fetch_wheelhouse(wanted, siblings, toolkit, target)
                paths = [sibling.path for sibling in siblings]
                build = cibuildwheel.Build(source, package.path, target, toolkit, wheelhouse, paths)
                wheel, toolchain = cibuildwheel.run_cibuildwheel(build, stage, log)
                kept = files.copy_into(wheel, self._folder("built", cuda))
            except process.CommandError as error:
                said, fix = cibuildwheel.own_complaint(error.output)
                failure = build_failure(label, said, log, source, package.path)
                failure.fix = fix or failure.fix
                raise failure from error
            finally:
                files.remove_tree(stage)
        return _Built(kept, wheelhouse.versions | toolchain | {PYTHON: target.python})

    def _toolkit(self, package: Package, cuda: Cuda, target: Target | None = None) -> Toolkit:
        """Always NVIDIA's wheels: what a release holds must not depend on CUDA_PATH."""
        components = components_of(package, self._project.siblings_of(package))
        platform = target.platform if target else None
        return provide_toolkit(cuda, components, platform=platform, progress=self._progress)

    def _sibling_wheels(self, package: Package, target: Target, cuda: Cuda) -> list[Distribution]:
        fitting = {wheel.name: wheel for wheel in self._unmerged[cuda] if wheel.serves(target)}
        names = [sibling.name for sibling in self._project.siblings_of(package)]
        if missing := [name for name in names if name not in fitting]:
            raise WheelweldError(
                f"needs {', '.join(missing)}, which has no wheel for {target}",
                file=package.pyproject_file,
                fix="make its requires-python no wider than its siblings'",
            )
        return [fitting[name] for name in names]

    def _folder(self, kind: str, cuda: Cuda) -> Path:
        return self._scratch / kind / f"cu{cuda.major}"
