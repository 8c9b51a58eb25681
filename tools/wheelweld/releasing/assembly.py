"""Which builds make a release: each package's sdist, and from that its wheel for each target."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from wheelweld import files, process
from wheelweld.building import archives
from wheelweld.building.builder import Artifact, Builder, Request
from wheelweld.building.container.builder import ContainerBuilder
from wheelweld.building.container.cibuildwheel import PureWheelError
from wheelweld.building.distributions import Distribution, read_distribution
from wheelweld.building.flow import Flow
from wheelweld.building.host.builder import HostBuilder
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.config.project import Package, Project
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.environments.pythons import find_python
from wheelweld.errors import WheelweldError
from wheelweld.sources.snapshot import snapshot_of_sdist


class Assembly:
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
        self._majors = project.versions.cuda
        self._scratch = scratch
        options = Options(for_release=True, commit=commit)
        self._flow = Flow(project, options, scratch, output_dir, progress)
        self._here = _PortableBuilder(find_python(), progress)
        self._container = ContainerBuilder(progress)

    def build_sdist(self, package: Package) -> Distribution:
        # A setup.py may cythonize whatever it is asked for, so this build gets a toolkit too.
        cuda = self._majors[-1] if self._flow.supplies.is_per_major(package) else None
        spec = BuildSpec(package, cuda, self._here.python.version, kind="sdist")
        sdist = self._build([spec], self._here)
        if sdist.name != package.name:
            raise WheelweldError(
                f"builds {sdist.name}, and a release must know that name beforehand",
                file=package.path,
                fix=f'set name = "{sdist.name}" in the [project] table of its pyproject.toml',
            )
        source = archives.unpack_sdist(sdist.path, self._scratch / "sdists" / package.name)
        self._flow.supplies.substitute(package, snapshot_of_sdist(package, source))
        self.finished.append(sdist)
        return sdist

    def build_wheels(
        self, package: Package, sdist: Distribution, targets: Sequence[Target]
    ) -> None:
        per_major = self._flow.supplies.is_per_major(package)
        if not per_major and (wheel := self._build_here(package, [None])).is_portable:
            self.finished.append(wheel)
        majors = self._majors if per_major else self._majors[-1:]
        for target in filter(sdist.supports, targets):
            if any(done.name == package.name and done.serves(target) for done in self.finished):
                continue  # by a pure wheel, or an older Python's abi3 wheel
            specs = [BuildSpec(package, cuda, target.python, target.platform) for cuda in majors]
            try:
                self.finished.append(self._build(specs, self._container))
            except PureWheelError:  # Python code that differs between the majors
                self.finished.append(self._build_here(package, majors))

    def _build_here(self, package: Package, majors: Iterable[Cuda | None]) -> Distribution:
        python = self._here.python.version
        return self._build([BuildSpec(package, cuda, python) for cuda in majors], self._here)

    def _build(self, specs: Sequence[BuildSpec], builder: Builder) -> Distribution:
        (built,) = self._flow.run(specs, builder)
        return read_distribution(built.path)


class _PortableBuilder(HostBuilder):
    """Sdists and pure wheels are the same wherever they are made, and so need no container."""

    def build(self, request: Request, output_dir: Path) -> Artifact:
        folder = output_dir / "siblings"
        siblings = {n: wheel and _retagged(wheel, folder) for n, wheel in request.siblings.items()}
        return super().build(replace(request, siblings=siblings), output_dir)

    def repair(self, request: Request, built: Path, output_dir: Path) -> Path:
        repack = archives.repack_sdist if request.spec.kind == "sdist" else archives.repack_wheel
        return repack(built, output_dir)


def _retagged(wheel: Path, folder: Path) -> Path:
    """A copy that installs here, whatever it was built for, to lend its headers and .pxd."""
    copy = files.copy_into(wheel, folder)
    tags = ["--python-tag=py3", "--abi-tag=none", "--platform-tag=any"]
    name = process.run([sys.executable, "-P", "-m", "wheel", "tags", *tags, copy])
    return copy.with_name(name.strip())
