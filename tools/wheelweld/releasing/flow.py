"""A release: built whole or in parts, verified, and only then put where it can be uploaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from wheelweld import files
from wheelweld.building.distributions import Distribution, distribution_files
from wheelweld.building.stamps import COMMIT
from wheelweld.checking.flow import check, require_passed, validate_waivers
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Project
from wheelweld.config.settings import key_error
from wheelweld.config.targets import Target, select_targets
from wheelweld.console import Progress
from wheelweld.environments import programs
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import WheelweldError, combined
from wheelweld.releasing import folder, record, revision, verification
from wheelweld.releasing.assembly import Assembly
from wheelweld.releasing.imports import import_everything, require_pythons
from wheelweld.sources.components import builds_per_major


@dataclass(frozen=True)
class Release:
    folder: Path
    complete: bool  # False for a part
    manifest: dict[str, Any]
    notes: list[str]  # what was not verified


@dataclass(frozen=True)
class _Terms:
    """What a set of files is held to."""

    project: Project
    targets: list[Target]
    complete: bool
    snapshot: bool
    tags: list[str]
    commit: str | None

    @classmethod
    def of(
        cls, project: Project, targets: list[Target], *, complete: bool, tag: str, snapshot: bool
    ) -> "_Terms":
        if not project.packages:
            raise WheelweldError(f"there is no package in {project.root}")
        validate_waivers(project)
        from_head = complete and not snapshot and not tag
        tags = revision.release_tags_at_head(project) if from_head else [tag] * bool(tag)
        return cls(project, targets, complete, snapshot, tags, revision.current_commit(project))

    def version_faults(self, versions: dict[str, Version]) -> list[WheelweldError]:
        """A part with no tag is not judged: the join knows whether it is for a snapshot."""
        if not self.tags and (self.snapshot or not self.complete):
            return []
        faults = list(revision.version_faults(self.project, versions, self.tags))
        return faults + list(revision.checkout_faults(self.project, self.commit, self.tags))


def release(
    project: Project,
    output_dir: Path,
    *,
    platforms: Sequence[str] = (),
    pythons: Sequence[str] = (),
    tag: str = "",
    snapshot: bool = False,
    progress: Progress,
) -> Release:
    """Build and verify the whole release, or with `platforms` or `pythons`, that part of it."""
    if pythons and not platforms:
        platforms = [host_platform().name]
    targets = select_targets(project.versions, platforms, pythons)
    terms = _Terms.of(project, targets, complete=not platforms, tag=tag, snapshot=snapshot)
    # Whatever can be known now is said now, not after an hour of builds.
    _raise_any([*terms.version_faults(_written_versions(project)), *_machine_faults(terms)])
    folder.refuse_foreign_files(output_dir)
    with scratch_folder() as scratch:
        assembly = Assembly(project, scratch, terms.commit, output_dir, progress)
        for package in project.packages:
            sdist = assembly.build_sdist(package)
            faults = terms.version_faults({sdist.name: sdist.version})
            _raise_any([*faults, *verification.pin_faults(assembly.finished)])
            folder.refuse_strays(output_dir, folder.other_versions(output_dir, sdist))
            require_pythons(filter(sdist.supports, targets))
            assembly.build_wheels(package, sdist, targets)
        if revision.current_commit(project) != terms.commit:
            raise WheelweldError("the checkout changed during the build", fix="build again")
        found = {d: record.Entry(files.sha256(d.path), terms.commit) for d in assembly.finished}
        return _verify_and_deliver(terms, found, output_dir, progress, must_import=True)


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
    terms = _Terms.of(project, targets, complete=True, tag=tag, snapshot=snapshot)
    folder.refuse_foreign_files(output_dir)
    if output_dir.resolve() == parts.resolve():
        folder.unseal(output_dir)  # or a refusal would leave an earlier verdict standing
    _raise_any(list(revision.checkout_faults(project, terms.commit, terms.tags)))
    found = folder.gather(parts, terms.commit)
    return _verify_and_deliver(terms, found, output_dir, progress, must_import=False)


def _verify_and_deliver(
    terms: _Terms,
    found: Mapping[Distribution, record.Entry],
    output_dir: Path,
    progress: Progress,
    *,
    must_import: bool,
) -> Release:
    if terms.complete:
        names = {distribution.path.name for distribution in found}
        strays = (path for path in distribution_files(output_dir) if path.name not in names)
        folder.refuse_strays(output_dir, strays)
    wheels = [distribution for distribution in found if distribution.is_wheel]
    stamps = {wheel.path: verification.read_stamps(wheel.path) for wheel in wheels}
    _raise_any(_declaration_faults(terms, list(found), stamps))
    require_passed(check([wheel.path for wheel in wheels], terms.project, progress=progress))
    imported = import_everything(
        terms.project, wheels, terms.targets, progress, required=must_import
    )
    found = {d: entry.with_imports(imported.get(d, {})) for d, entry in found.items()}

    is_final = terms.complete and not terms.snapshot
    manifest = folder.describe(
        found,
        stamps,
        targets=terms.targets,
        uploaded=revision.tagged_packages(terms.project, terms.tags) if is_final else (),
        tags=terms.tags,
        commit=terms.commit,
        snapshot=terms.snapshot,
    )
    folder.unseal(output_dir)
    for distribution in found:
        if distribution.path.parent.resolve() != output_dir.resolve():
            files.copy_into(distribution.path, output_dir)
    record.write(output_dir, {d.path.name: entry for d, entry in found.items()})
    if terms.complete:
        folder.seal(output_dir, manifest)
    return Release(output_dir, terms.complete, manifest, _notes(terms, manifest))


def _notes(terms: _Terms, manifest: dict[str, Any]) -> list[str]:
    imports = (item for entry in manifest["files"] for item in entry["imports"].items())
    left_out = sorted({label for label, bindings in imports if not bindings})
    notes = [f"not every wheel was imported on {', '.join(left_out)}"] if left_out else []
    if terms.complete and not terms.snapshot and not terms.tags:
        notes.append("HEAD has no release tag, so the versions were compared with none")
    return notes


def _declaration_faults(
    terms: _Terms, found: list[Distribution], stamps: verification.Stamps
) -> list[WheelweldError]:
    project = terms.project
    faults = list(verification.set_faults(project, found, terms.targets))
    faults += terms.version_faults({d.name: d.version for d in found})
    faults += verification.pin_faults(found)
    compiled = {package.name for package in project.packages if builds_per_major(package)}
    for wheel in found:
        if wheel.is_wheel and wheel.name in compiled:
            faults += verification.major_faults(
                wheel.path, stamps[wheel.path], project.versions.cuda
            )
    stamped = (
        (wheel, stamp.built_with.get(COMMIT))
        for wheel, majors in stamps.items()
        for stamp in filter(None, majors.values())
    )
    return faults + list(verification.commit_faults(stamped, terms.commit))


def _written_versions(project: Project) -> dict[str, Version]:
    versions = {}
    for package in project.packages:
        if (written := package.pyproject.get("project", {}).get("version")) is not None:
            try:
                versions[package.name] = Version(str(written))
            except InvalidVersion as error:
                raise key_error(package.pyproject_file, "version", str(error)) from error
    return versions


def _machine_faults(terms: _Terms) -> list[WheelweldError]:
    if not any(map(builds_per_major, terms.project.packages)):
        return []
    programs.module_command("cibuildwheel", extra="release")
    here = host_platform()
    elsewhere = {t.platform.name for t in terms.targets if t.platform.os != here.os}
    if not elsewhere:
        return []
    return [
        WheelweldError(
            f"the wheels for {' and '.join(sorted(elsewhere))} cannot be built on {here.name}",
            fix=f"build a part on each system (`wheelweld release --platform {here.name}` here), "
            "then run `wheelweld release --join DIR`",
        )
    ]


def _raise_any(faults: Sequence[WheelweldError]) -> None:
    if faults:
        raise combined(faults)
