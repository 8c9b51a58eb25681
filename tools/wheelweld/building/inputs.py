"""The source and the toolkit that each build gets."""

from dataclasses import replace
from pathlib import Path

from wheelweld.building.spec import BuildSpec, Options
from wheelweld.building.toolkits import Toolkits
from wheelweld.config.project import Package, Project
from wheelweld.console import Progress
from wheelweld.cuda.kernels import Kernels
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.sources.bindings_use import follows_bindings
from wheelweld.sources.components import builds_per_major, components_in
from wheelweld.sources.snapshot import Snapshot, take_snapshot


class Inputs:
    """Each package is read once for a command, so that all its builds are of the same source."""

    def __init__(
        self, project: Project, options: Options, output_dir: Path, progress: Progress
    ) -> None:
        self.toolkits = Toolkits(project.versions, options, progress)
        self._project = project
        self._output_dir = output_dir
        self._snapshots: dict[Package, Snapshot] = {}
        self._components: dict[Package, frozenset[str]] = {}
        self._with_bindings: dict[Package, bool] = {}
        self._per_major: dict[Package, bool] = {}

    def is_per_major(self, package: Package) -> bool:
        if package not in self._per_major:
            self._per_major[package] = builds_per_major(package)
        return self._per_major[package]

    def snapshot(self, package: Package) -> Snapshot:
        if package not in self._snapshots:
            snapshot = self._snapshots[package] = take_snapshot(package, without=self._output_dir)
            self._components[package] = components_in(package, snapshot.files)
            sources = {p: self.snapshot(p).files for p in self._project.with_siblings([package])}
            self._with_bindings[package] = follows_bindings(package, sources)
        return self._snapshots[package]

    def substitute(self, package: Package, snapshot: Snapshot) -> None:
        """Build `package` from this source from now on, as a release does from its sdist."""
        self._snapshots[package] = snapshot

    def toolkit(self, spec: BuildSpec) -> Toolkit:
        # A sibling's headers may be included, but its kernels are compiled already.
        packages = self._project.with_siblings([spec.package])
        others = frozenset[str]().union(*(self._components[package] for package in packages))
        components = (others - {"nvcc"}) | self._components[spec.package]
        toolkit = self.toolkits.toolkit(spec, components)
        return replace(toolkit, with_bindings=self._with_bindings[spec.package])

    def kernels(self, spec: BuildSpec, toolkit: Toolkit) -> Kernels | None:
        if "nvcc" not in self._components[spec.package]:
            return None
        return self.toolkits.kernels(spec, toolkit, self._snapshots[spec.package])
