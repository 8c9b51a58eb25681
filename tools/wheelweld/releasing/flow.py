"""A release: built whole or in parts, verified, and only then put where it can be uploaded."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wheelweld import files
from wheelweld.building.distributions import Distribution, distribution_files, installed_on
from wheelweld.building.stamps import COMMIT
from wheelweld.checking.flow import check, require_passed
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package, Project
from wheelweld.config.settings import CIBUILDWHEEL, SYSROOT
from wheelweld.config.targets import Target, select_targets
from wheelweld.config.versions import admits_python
from wheelweld.console import Progress
from wheelweld.environments import programs
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import WheelweldError, combined
from wheelweld.git import make_ignored_folder
from wheelweld.releasing import folder, machine, pypi, record, verification
from wheelweld.releasing.assembly import Assembly
from wheelweld.releasing.cython_abi import verify_cython_abi
from wheelweld.releasing.imports import import_everything
from wheelweld.releasing.release_spec import ReleaseSpec, checkout_faults, current_commit
from wheelweld.releasing.requirements import with_same_requirements
from wheelweld.sources.components import builds_per_major, looks_compiled


@dataclass(frozen=True)
class Release:
    folder: Path
    complete: bool  # False for a part
    manifest: dict[str, Any]
    notes: list[str]  # what was not verified, is missing, or may not go up


def release(
    project: Project,
    output_dir: Path,
    *,
    platforms: Sequence[str] = (),
    pythons: Sequence[str] = (),
    tag: str = "",
    snapshot: bool = False,
    builder: str | None = None,
    use_cache: bool = True,
    jobs: int | None = None,
    progress: Progress,
) -> Release:
    """Build and verify the part that `platforms` and `pythons` name, or else all that can be."""
    if pythons and not platforms:
        platforms = [host_platform().name]
    targets = select_targets(project.versions, platforms, pythons)
    spec = ReleaseSpec.of(project, targets, complete=not platforms, tag=tag, snapshot=snapshot)
    # Report what can be known now, not after an hour of builds.
    _raise_any(spec.version_faults(spec.written_versions()))
    whole = spec = replace(spec, builder=builder)
    compiled = [p for p in spec.to_build().packages if builds_per_major(p) or looks_compiled(p)]
    if compiles := bool(compiled):
        spec = _for_this_machine(spec, compiled, may_narrow=whole.complete)
    folder.refuse_foreign_files(output_dir)
    with scratch_folder() as scratch, _naming_files_in(scratch):
        assembly = Assembly(
            spec.to_build(),
            scratch,
            spec.commit,
            output_dir,
            progress,
            builder=builder,
            use_cache=use_cache,
            jobs=jobs,
        )
        must_import = compiles or bool(platforms)
        spec, built = _build(
            spec, assembly, output_dir, must_import=must_import, may_narrow=whole.complete
        )
        if not any(assembly.may_compile(spec.to_build().package(d.package)) for d in built):
            spec = whole  # nothing is out of reach
        found = {distribution: _entry_of(distribution, spec, assembly) for distribution in built}
        result = _verify_and_deliver(spec, found, output_dir, progress, built_here=True)
    missing = [target for target in targets if target not in spec.targets]
    commands = machine.commands_for(missing, spec)
    notes = [f"missing, and not to be made on this machine: `{command}`" for command in commands]
    return replace(result, notes=[*result.notes, *notes])


def _entry_of(built: Distribution, spec: ReleaseSpec, assembly: Assembly) -> record.Entry:
    entry = record.Entry(files.sha256(built.path), spec.commit, made_on_windows=os.name == "nt")
    if not (built.is_wheel and built.is_portable):
        return entry
    package = spec.to_build().package(built.package)
    pure_on, may_compile = assembly.pure_on(package), assembly.may_compile(package)
    return replace(entry, pure_on=pure_on, may_compile=may_compile)


@contextmanager
def _naming_files_in(scratch: Path) -> Iterator[None]:
    """By their names alone, since the folder is gone when the error is read."""
    try:
        yield
    except WheelweldError as error:
        error.cause = re.sub(rf"{re.escape(str(scratch))}\S*[/\\]", "", error.cause)
        if error.file and error.file.is_relative_to(scratch):
            error.file = Path(error.file.name)
        raise


def _for_this_machine(
    spec: ReleaseSpec, compiled: Iterable[Package], *, may_narrow: bool
) -> ReleaseSpec:
    """The part of `spec` for which the wheels of these packages too can be built here.

    A part that was asked for by name is built whole or not at all.
    """
    spec = replace(spec, compiled=spec.compiled.union(compiled))
    if may_narrow:
        reached = machine.within_reach(spec)
        spec = replace(spec, targets=reached, complete=spec.complete and reached == spec.targets)
    machine.require_system(spec.targets)
    builders = set[str]().union(*map(spec.builders_of, spec.targets))
    if CIBUILDWHEEL in builders:
        programs.require_module("cibuildwheel", extra="release")
    if SYSROOT in builders:
        programs.patchelf()
    return spec


def _build(
    spec: ReleaseSpec, assembly: Assembly, output_dir: Path, *, must_import: bool, may_narrow: bool
) -> tuple[ReleaseSpec, list[Distribution]]:
    """The part that was built, and its files. A sibling that only serves the build is dropped."""

    def released() -> list[Distribution]:
        return [done for done in assembly.finished if done.package in spec.released]

    def judge(first: Distribution) -> None:
        """A package's first file tells its version and metadata, before the others are built."""
        if first.package in spec.released:
            faults = spec.version_faults({first.name: first.version})
            faults += verification.pin_faults(spec.project, released())
            _raise_any(faults or _upload_faults(spec, [first]))
            folder.refuse_strays(output_dir, folder.other_versions(output_dir, first))

    for package in spec.to_build().packages:
        # In a container a cold release would not learn of that need, and might give other bytes.
        if all(spec.builders_of(target) == {SYSROOT} for target in spec.targets):
            assembly.recall_nvcc(package)
        pythons = package.requires_python
        if package.settings.sdist:
            judge(sdist := assembly.build_sdist(package))
            pythons = sdist.requires_python
        if not assembly.is_pure(package):  # which may be news: it can ship a ready-made binary
            wider, must_import = spec.targets, True
            spec = _for_this_machine(spec, [package], may_narrow=may_narrow)
            assembly.narrow(wider, spec.targets)
        targets = [target for target in spec.targets if admits_python(pythons, target.python)]
        # Or a wheel that is pure for another processor would be taken to serve this one too.
        targets.sort(key=lambda target: target.platform != host_platform())
        for target in targets:
            has_own_python = spec.builders_of(target) == {SYSROOT}
            if must_import and target.platform == host_platform() and not has_own_python:
                machine.python_of(target)
        if not package.settings.sdist:
            assembly.build_wheels(package, targets[:1])
            for wheel in [done for done in assembly.finished if done.name == package.name]:
                _require_stated_pythons(package, wheel, targets)
                judge(wheel)
        assembly.build_wheels(package, targets)
    if current_commit(spec.project) != spec.commit:
        raise WheelweldError("the checkout changed during the build", fix="build again")
    return spec, released()


def _require_stated_pythons(package: Package, wheel: Distribution, targets: list[Target]) -> None:
    """With no sdist, only pyproject.toml can tell each part of a release what to build."""
    if not all(map(wheel.supports, targets)):
        raise WheelweldError(
            f"{package.name} requires Python {wheel.requires_python}, and does not say so here",
            fix="with sdist = false, state requires-python in [project]",
            file=package.pyproject_file,
        )


def join(
    project: Project,
    parts: Path,
    output_dir: Path,
    *,
    tag: str = "",
    snapshot: bool = False,
    progress: Progress,
) -> Release:
    """Verify the files in `parts` as one release."""
    targets = select_targets(project.versions)
    spec = ReleaseSpec.of(project, targets, complete=True, tag=tag, snapshot=snapshot)
    folder.refuse_foreign_files(output_dir)
    if output_dir.resolve() == parts.resolve():
        folder.unseal(output_dir)  # or a refusal would leave an earlier verdict standing
    _raise_any(list(checkout_faults(project, spec.commit, spec.tags)))
    found = folder.gather(parts, spec.commit)
    return _verify_and_deliver(spec, found, output_dir, progress, built_here=False)


def _verify_and_deliver(
    spec: ReleaseSpec,
    found: Mapping[Distribution, record.Entry],
    output_dir: Path,
    progress: Progress,
    *,
    built_here: bool,
) -> Release:
    if spec.complete:
        names = {distribution.path.name for distribution in found}
        strays = (path for path in distribution_files(output_dir) if path.name not in names)
        folder.refuse_strays(output_dir, strays)
    _raise_any(_declaration_faults(spec, found, _stamps_of(found)))
    # Parts that were built with no tag hold every package.
    released = [distribution for distribution in found if distribution.package in spec.released]
    _raise_any([*verification.pin_faults(spec.project, released)] or _upload_faults(spec, released))
    with scratch_folder() as scratch, _naming_files_in(scratch):
        for old, new in with_same_requirements(found, spec.targets, scratch).items():
            entry = replace(found[old], sha256=files.sha256(new.path))
            found = {d: e for d, e in found.items() if d != old} | {new: entry}
        return _try_and_deliver(spec, found, output_dir, progress, built_here=built_here)


def _stamps_of(found: Iterable[Distribution]) -> verification.Stamps:
    return {d.path: verification.read_stamps(d.path) for d in found if d.is_wheel}


def _try_and_deliver(
    spec: ReleaseSpec,
    found: Mapping[Distribution, record.Entry],
    output_dir: Path,
    progress: Progress,
    *,
    built_here: bool,
) -> Release:
    stamps = _stamps_of(found)
    released = [distribution for distribution in found if distribution.package in spec.released]
    require_passed(check(list(stamps), spec.project, progress=progress))
    imported = import_everything(spec, released, progress, required=built_here)
    found = {d: entry.with_imports(imported.get(d, {})) for d, entry in found.items()}
    compared = verify_cython_abi(spec, found, progress)

    is_final = spec.complete and not spec.snapshot
    manifest = folder.describe(
        found,
        stamps,
        targets=spec.targets,
        uploaded=spec.released if is_final else (),
        tags=[tag.name for tag in spec.tags],
        commit=spec.commit,
        snapshot=spec.snapshot,
    )
    make_ignored_folder(output_dir)
    folder.unseal(output_dir)
    for distribution in found:
        if distribution.path.parent.resolve() != output_dir.resolve():
            files.copy_into(distribution.path, output_dir)
    record.write(output_dir, {d.path.name: entry for d, entry in found.items()})
    if spec.complete:
        folder.seal(output_dir, manifest)
    notes = [*_notes(spec, found, manifest), *compared]
    for distribution in released:
        notes += pypi.upload_warnings(spec.project.package(distribution.package), distribution)
    return Release(output_dir, spec.complete, manifest, list(dict.fromkeys(notes)))


def _notes(
    spec: ReleaseSpec, found: Mapping[Distribution, record.Entry], manifest: dict[str, Any]
) -> list[str]:
    entries = (entry for entry in manifest["files"] if entry["package"] in spec.released)
    imports = (item for entry in entries for item in entry["imports"].items())
    left_out = sorted({label for label, bindings in imports if not bindings})
    notes = [f"not every wheel was imported on {', '.join(left_out)}"] if left_out else []
    if spec.complete:
        notes += _taken_to_be_pure(spec, found)
    if spec.complete and not spec.snapshot and not spec.tags:
        notes.append("HEAD has no release tag, so the versions were compared with none")
    return notes


def _taken_to_be_pure(
    spec: ReleaseSpec, found: Mapping[Distribution, record.Entry]
) -> Iterator[str]:
    """Only a build on a platform can show that a script compiles or fetches nothing there."""
    unbuilt: dict[str, list[str]] = defaultdict(list)
    for wheel, entry in found.items():
        if wheel.is_wheel and wheel.is_portable and wheel.name in spec.released:
            served = [target for target in spec.targets if wheel in installed_on(target, found)]
            built = {target.platform for target in served if target.label in entry.pure_on}
            if others := sorted({t.platform.name for t in served if t.platform not in built}):
                unbuilt[" and ".join(others)].append(wheel.name)
    for platforms, names in unbuilt.items():
        yield f"taken to be pure on {platforms} with no build there: {', '.join(names)}"


def _declaration_faults(
    spec: ReleaseSpec, found: Mapping[Distribution, record.Entry], stamps: verification.Stamps
) -> list[WheelweldError]:
    faults = list(verification.split_faults(list(found)))
    found = {d: entry for d, entry in found.items() if not d.part_of}
    project = spec.project.only(spec.released | {distribution.name for distribution in found})
    faults += verification.set_faults(project, found, spec.targets)
    faults += spec.version_faults({d.name: d.version for d in found})
    compiled = {p.name for p in project.packages if builds_per_major(p) and not p.is_the_bindings}
    for wheel in found:
        if wheel.is_wheel and wheel.name in compiled:
            majors = project.package(wheel.name).majors_among(project.versions.cuda)
            faults += verification.variant_faults(wheel.path, stamps[wheel.path], majors)
    stamped = (
        (wheel, stamp.built_with.get(COMMIT))
        for wheel, by_variant in stamps.items()
        for stamp in filter(None, by_variant.values())
    )
    return faults + list(verification.commit_faults(stamped, spec.commit))


def _upload_faults(spec: ReleaseSpec, released: Sequence[Distribution]) -> list[WheelweldError]:
    """Why the index would refuse these files, or could not install them."""
    project, faults = spec.project, []
    for distribution in released:
        faults += pypi.upload_faults(project.package(distribution.package), distribution)
    left_out = {package.name for package in project.packages} - spec.released
    # A package's files mostly require the same, and each lookup is a request to the index.
    for distribution in {(d.name, frozenset(d.requires)): d for d in released}.values():
        faults += pypi.sibling_faults(distribution, left_out, spec.targets)
    return faults


def _raise_any(faults: Sequence[WheelweldError]) -> None:
    if faults:
        raise combined(faults)
