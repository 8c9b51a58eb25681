"""The builder that runs a build backend through cibuildwheel: on Linux, in a container."""

import os
from email.parser import BytesHeaderParser
from pathlib import Path

from wheelweld import files, process
from wheelweld.building.builder import Artifact, BuildRequest
from wheelweld.building.builders.cibuildwheel import configuration
from wheelweld.building.builders.cibuildwheel.container_hooks import ContainerHooks, StepCache
from wheelweld.building.builders.cibuildwheel.running import own_complaint, run_cibuildwheel
from wheelweld.building.builders.cibuildwheel.wheelhouse import fetch_wheelhouse
from wheelweld.building.diagnosis import (
    BUILT_WITHOUT_HOOKS,
    BuildFailedError,
    build_failure,
    refuse_if_killed,
)
from wheelweld.building.distributions import read_distribution
from wheelweld.building.journal import Journal
from wheelweld.building.platform_tags import as_platform_wheel
from wheelweld.building.repair import finish_repair
from wheelweld.building.sibling_names import as_built
from wheelweld.building.stamps import PYTHON
from wheelweld.console import Progress
from wheelweld.cuda import add_ons
from wheelweld.cuda.libraries import libraries_of_requirements
from wheelweld.cuda.torch import TorchChoice
from wheelweld.environments.cache import locked
from wheelweld.environments.containers import ContainerBuildDir, remove_abandoned_containers
from wheelweld.environments.installed import Installed


class _DisturbedError(Exception):
    """Completes "the build ...": being observed may have changed what it did."""


class CibuildwheelBuilder:
    """With `retag`, a `none-any` wheel is taken to hold a binary, and gets its platform's tag."""

    def __init__(
        self, progress: Progress, step_cache: StepCache | None, *, retag: bool = False
    ) -> None:
        self._retag = retag
        self._progress = progress
        self._step_cache = step_cache

    def build(self, request: BuildRequest, output_dir: Path) -> Artifact:
        remove_abandoned_containers()
        build_dir = ContainerBuildDir.of(request.label, windows=os.name == "nt")
        with locked(build_dir.path), self._progress.task(request.label):
            build_dir.clear_up_after_a_kill()
            build_dir.path.mkdir(exist_ok=True)
            try:
                return self._build_with_or_without_hooks(request, build_dir, output_dir)
            finally:
                files.remove_tree(build_dir.stage)

    def repair(self, request: BuildRequest, built: Artifact, output_dir: Path) -> Path:
        """cibuildwheel has run the repair tool already."""
        return finish_repair(built.path, output_dir)

    def _build_with_or_without_hooks(
        self, request: BuildRequest, build_dir: ContainerBuildDir, output_dir: Path
    ) -> Artifact:
        assert request.spec.platform
        if request.spec.platform.os != "linux":
            return self._build(request, build_dir, None, output_dir)
        try:
            hooks = ContainerHooks(
                request, self._step_cache, observe=True, patch_cython_and_setuptools=True
            )
            return self._build(request, build_dir, hooks, output_dir)
        except _DisturbedError as error:
            note = f"the build {error}, so it ran again, unobserved"
        except BuildFailedError as error:
            if not (self._step_cache and error.may_be_due_to_hooks):
                raise
            note = BUILT_WITHOUT_HOOKS
        files.remove_tree(build_dir.stage)
        hooks = ContainerHooks(
            request, self._step_cache, observe=False, patch_cython_and_setuptools=False
        )
        artifact = self._build(request, build_dir, hooks, output_dir)
        self._progress.note(f"{request.label}: {note}")
        return artifact

    def _build(
        self,
        request: BuildRequest,
        build_dir: ContainerBuildDir,
        hooks: ContainerHooks | None,
        output_dir: Path,
    ) -> Artifact:
        spec, toolkit, siblings = request.spec, request.toolkit, request.sibling_wheels
        assert toolkit
        assert request.cuda
        assert spec.target
        target, engine = spec.target, None
        if target.platform.os == "linux":
            target = configuration.as_in_image(target, spec.package)
            engine = configuration.engine_for(spec.package)
        build_dir.log.write_bytes(b"")
        source, checkout = copy_source(request, build_dir.source)
        requires = [*configuration.build_requirements(source), *spec.settings.build_requires]
        requires = as_built(requires, request.built_names)
        wheelhouse = fetch_wheelhouse(
            requires,
            [*map(read_distribution, siblings)],
            toolkit,
            target,
            TorchChoice(request.label, request.cuda),
        )
        fetched = {name: Installed.from_wheel(wheel) for name, wheel in wheelhouse.wheels.items()}
        its_add_ons = add_ons.add_ons_among(fetched, requires)
        to_run = [*_run_requires(request), *(add_on.name for add_on in its_add_ons)]
        supplying = libraries_of_requirements(to_run, fetched, request.cuda.variant)
        inputs = configuration.Inputs(
            source=source,
            package=spec.package,
            target=spec.target,
            toolkit=toolkit,
            wheelhouse=wheelhouse,
            siblings=siblings,
            hooks=hooks,
            settings=spec.settings,
            kernels=request.kernels,
            retag=self._retag,
            engine=engine,
            checkout=checkout,
            built_names=request.built_names,
            add_ons=its_add_ons,
            not_bundled=[wheelhouse.wheels[name] for name in supplying],
            jobs=request.own_jobs,
        )
        try:
            wheel, tools = run_cibuildwheel(inputs, build_dir.stage, build_dir.log)
        except process.CommandError as error:
            said, fix = own_complaint(error.output)
            failure = build_failure(request, said, build_dir.log, source)
            failure.fix = fix or failure.fix
            raise failure from error
        journal = hooks.take_back(wheel.parent) if hooks else Journal()
        if journal.observations and journal.unobservable:
            raise _DisturbedError(journal.unobservable[0])
        refuse_if_killed(request, journal, build_dir.log)
        self._report(request, journal)
        if self._retag:
            wheel = as_platform_wheel(wheel, spec.target, build_dir.stage / "retagged")
        used = journal.tools_used()._replace(add_on_libraries=add_ons.libraries_of(its_add_ons))
        if not hooks:
            given = configuration.options_asking_for_native(spec.package, spec.target)
            used = used._replace(given_native=given)
        return Artifact(
            files.copy_into(wheel, output_dir),
            wheelhouse.versions | tools | {PYTHON: spec.python},
            used,
            "a release is built anew",
            journal.steps_run(),
        )

    def _report(self, request: BuildRequest, journal: Journal) -> None:
        lines = journal.unsupported_libraries()
        # Each hook runs setup.py, so a step that the first one ran is a cache hit for the next.
        entries = {step.entry for step in journal.steps if step.entry}
        ran = {step.entry for step in journal.steps if step.entry and step.ran}
        if ran != entries:
            lines.append(f"ran {len(ran)} of {len(entries)} steps; the rest were cached")
        for line in lines:
            self._progress.note(f"{request.label}: {line}")


def copy_source(request: BuildRequest, folder: Path) -> tuple[Path, Path | None]:
    """The package's place in the copy, and that of the checkout if it is built from there."""
    snapshot = request.snapshot
    if snapshot.is_sdist:
        return snapshot.copy_to(folder), None
    # No file can be brought into the container later, so it gets what a new clone would have.
    rules = snapshot.mirror_rules()._replace(hidden=request.hidden, committed_only=True)
    source = snapshot.copy_whole_checkout_to(folder, rules)
    checkout = Path(snapshot.layout(folder).root_copy)
    if snapshot.git_state:
        snapshot.git_state.make_self_contained(checkout)
    return source, checkout


def _run_requires(request: BuildRequest) -> list[str]:
    """Those that are known before the build."""
    stated = as_built(request.spec.package.run_requires, request.built_names)
    if (described := request.snapshot.package.path / "PKG-INFO").is_file():
        fields = BytesHeaderParser().parsebytes(described.read_bytes())
        stated += fields.get_all("Requires-Dist", [])
    return stated
