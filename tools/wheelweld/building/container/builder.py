"""The builder that runs back ends through cibuildwheel: on Linux, in a container."""

import os
from dataclasses import replace
from pathlib import Path

from wheelweld import files, process
from wheelweld.building.builder import Artifact, Request
from wheelweld.building.cache.journal import Journal
from wheelweld.building.container import cibuildwheel
from wheelweld.building.container.steps import ContainerSteps
from wheelweld.building.container.wheelhouse import fetch_wheelhouse
from wheelweld.building.diagnosis import build_failure
from wheelweld.building.distributions import read_distribution
from wheelweld.building.repair import finish_repair
from wheelweld.building.stamps import PYTHON
from wheelweld.console import Progress
from wheelweld.cuda.torch import TorchChoice
from wheelweld.environments.cache import locked
from wheelweld.environments.containers import ReleaseSlot, remove_abandoned_containers


class ContainerBuilder:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def build(self, request: Request, output_dir: Path) -> Artifact:
        remove_abandoned_containers()
        slot = ReleaseSlot.of(request.label, windows=os.name == "nt")
        with locked(slot.path), self._progress.task(request.label):
            slot.clear_up_after_a_kill()
            slot.path.mkdir(exist_ok=True)
            slot.log.write_bytes(b"")
            try:
                return _build(request, slot, output_dir, self._progress)
            finally:
                files.remove_tree(slot.stage)

    def repair(self, request: Request, built: Path, output_dir: Path) -> Path:
        """cibuildwheel has run the repair tool already."""
        return finish_repair(built, output_dir)


def _build(request: Request, slot: ReleaseSlot, output_dir: Path, progress: Progress) -> Artifact:
    toolkit, target, settings = request.toolkit, request.spec.target, request.spec.settings
    assert toolkit
    assert target
    source = request.snapshot.copy_to(slot.source)
    siblings = request.sibling_wheels
    wheelhouse = fetch_wheelhouse(
        [*cibuildwheel.build_requirements(source), *settings.build_requires],
        [*map(read_distribution, siblings)],
        toolkit,
        target,
        TorchChoice(request.label, request.spec.cuda),
    )
    steps = None
    if target.platform.os == "linux":
        salt = request.snapshot.script_digests()
        every_python = f"{replace(request.spec, platform=None).label} {target.platform.name} cython"
        translations = ReleaseSlot.of(every_python, windows=False).path
        steps = ContainerSteps(
            slot.steps, translations, cibuildwheel.IN_CONTAINER, len(request.tokens), salt
        )
    package = request.spec.package
    inputs = cibuildwheel.Inputs(
        source, package, target, toolkit, wheelhouse, siblings, steps, settings, request.kernels
    )
    try:
        wheel, tools = cibuildwheel.run_cibuildwheel(inputs, slot.stage, slot.log)
    except process.CommandError as error:
        said, fix = cibuildwheel.own_complaint(error.output)
        failure = build_failure(request, said, slot.log, source)
        failure.fix = fix or failure.fix
        raise failure from error
    journal = steps.take_back(wheel.parent) if steps else Journal(slot.steps)
    # Each hook runs setup.py, so a step that the first one ran is replayed by the next.
    taken = {step.folder for step in journal.steps}
    if (ran := {step.folder for step in journal.steps if step.ran}) != taken:
        progress.note(f"{request.label}: ran {len(ran)} of {len(taken)} steps; the rest were kept")
    return Artifact(
        files.copy_into(wheel, output_dir),
        wheelhouse.versions | tools | {PYTHON: target.python},
        journal.toolchain(),
        "a release is built anew",
        journal.really_run(),
    )
