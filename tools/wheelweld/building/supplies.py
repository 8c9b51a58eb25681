"""The source and the toolkit that each build gets."""

from dataclasses import replace
from pathlib import Path

from wheelweld.building.spec import BuildSpec, Options
from wheelweld.config.project import Package, Project
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.toolkit import Toolkit, local_toolkit, provide_toolkit
from wheelweld.sources.components import builds_per_major, components_in
from wheelweld.sources.snapshot import Snapshot, take_snapshot


class Supplies:
    """Each package is read once for a command, so that all its builds are of the same source."""

    def __init__(
        self, project: Project, options: Options, output_dir: Path, progress: Progress
    ) -> None:
        self._project = project
        self._options = options
        self._output_dir = output_dir
        self._progress = progress
        self._snapshots: dict[Package, Snapshot] = {}
        self._components: dict[Package, frozenset[str]] = {}
        self._per_major: dict[Package, bool] = {}

    def is_per_major(self, package: Package) -> bool:
        if package not in self._per_major:
            self._per_major[package] = builds_per_major(package)
        return self._per_major[package]

    def snapshot(self, package: Package) -> Snapshot:
        if package not in self._snapshots:
            snapshot = self._snapshots[package] = take_snapshot(package, without=self._output_dir)
            self._components[package] = components_in(package, snapshot.files)
        return self._snapshots[package]

    def substitute(self, package: Package, snapshot: Snapshot) -> None:
        """Build `package` from this source from now on, as a release does from its sdist."""
        self._snapshots[package] = snapshot

    def toolkit(self, spec: BuildSpec) -> Toolkit | None:
        if spec.cuda is None:
            return None
        packages = self._project.with_siblings([spec.package])
        components = frozenset[str]().union(*(self._components[package] for package in packages))
        if own := self._own_toolkit(spec.cuda):
            return replace(own, with_cccl="cccl" in components)
        return provide_toolkit(
            spec.cuda, components, platform=spec.platform, progress=self._progress
        )

    def _own_toolkit(self, cuda: Cuda) -> Toolkit | None:
        """The user's, for its major, unless `--cuda X.Y` asks for another minor."""
        own = None if self._options.for_release else local_toolkit()
        if own is None or own.major != cuda.major:
            return None
        minor_was_asked_for = any(v.startswith(f"{cuda.major}.") for v in self._options.cuda)
        return own if own.version == cuda.minor_release or not minor_was_asked_for else None
