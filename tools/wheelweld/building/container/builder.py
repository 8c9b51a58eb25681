"""The builder that runs back ends through cibuildwheel: on Linux, in a container."""

from pathlib import Path

from wheelweld import files, process
from wheelweld.building.builder import Artifact, Request
from wheelweld.building.container import cibuildwheel
from wheelweld.building.container.wheelhouse import fetch_wheelhouse
from wheelweld.building.diagnosis import build_failure
from wheelweld.building.distributions import read_distribution
from wheelweld.building.repair import finish_repair
from wheelweld.building.stamps import PYTHON
from wheelweld.console import Progress
from wheelweld.environments.cache import cache_folder, locked


class ContainerBuilder:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def build(self, request: Request, output_dir: Path) -> Artifact:
        # One path for every checkout: with no container, as on Windows, it gets into the binaries.
        home = cache_folder("releases") / request.label.replace(" ", "-")
        with locked(home), self._progress.task(request.label):
            files.remove_tree(home)
            try:
                return _build(request, home / "stage", home / "build.log", output_dir)
            finally:
                files.remove_tree(home / "stage")

    def repair(self, request: Request, built: Path, output_dir: Path) -> Path:
        """cibuildwheel has run the repair tool already."""
        return finish_repair(built, output_dir)


def _build(request: Request, stage: Path, log: Path, output_dir: Path) -> Artifact:
    toolkit, target, checkout = request.toolkit, request.spec.target, request.spec.package.path
    assert toolkit
    assert target
    source = request.snapshot.copy_to(stage / "source")
    siblings = request.sibling_wheels
    wheelhouse = fetch_wheelhouse(
        cibuildwheel.build_requirements(source),
        [*map(read_distribution, siblings)],
        toolkit,
        target,
    )
    inputs = cibuildwheel.Inputs(source, checkout, target, toolkit, wheelhouse, siblings)
    try:
        wheel, toolchain = cibuildwheel.run_cibuildwheel(inputs, stage, log)
    except process.CommandError as error:
        said, fix = cibuildwheel.own_complaint(error.output)
        failure = build_failure(request.label, said, log, source, checkout)
        failure.fix = fix or failure.fix
        raise failure from error
    built_with = wheelhouse.versions | toolchain | {PYTHON: target.python}
    return Artifact(files.copy_into(wheel, output_dir), built_with, "a release is built anew")
