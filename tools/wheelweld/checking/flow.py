"""Checking finished wheels against what their packages declare."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from merge_wheels import Variant
from wheelweld.checking.archive import ArchiveError
from wheelweld.checking.audit import audit, audit_cython_abi, installs_beside, unreadable
from wheelweld.checking.cython.modules import Modules
from wheelweld.checking.findings import UNWAIVABLE, Code, Report, some
from wheelweld.checking.gpu_targets import GpuTargets
from wheelweld.checking.size import size_notes
from wheelweld.checking.subject import Expectations
from wheelweld.checking.views import Wheel, open_wheel, set_of
from wheelweld.config.project import Package, Project
from wheelweld.config.settings import Settings, key_error
from wheelweld.config.versions import Versions
from wheelweld.console import Progress
from wheelweld.errors import UsageError, WheelweldError, combined, suggest
from wheelweld.sources.components import builds_per_major
from wheelweld.sources.kernels import must_ship_kernels

_SILENT = Progress()
_DAMAGE = (Code.BAD_ARCHIVE, Code.BAD_RECORD)


def check(
    wheels: Sequence[Path],
    project: Project | None = None,
    *,
    against: Sequence[Path] = (),
    since: Sequence[Path] = (),
    variants: Sequence[Variant] | None = None,
    progress: Progress = _SILENT,
) -> list[Report]:
    """One report for each wheel or split set.

    A wheel is compared with the wheels of `against`, and with those of `wheels` that it requires.
    `since` are older releases of the same projects, whose Cython ABI must still hold.
    `variants` are the builds that each must hold, in place of those of the project.
    """
    if project:
        validate_waivers(project)
    reports: dict[Path, Report] = {}
    gpus = GpuTargets(project)
    sets = {files[0]: files for files in map(set_of, wheels)}
    with ExitStack() as stack:
        providers, older = _open_all(against, stack), _open_all(since, stack)
        by_path: dict[Path, Wheel] = {}
        for path in sets:
            try:
                by_path[path] = stack.enter_context(open_wheel(path))
            except ArchiveError as error:
                reports[path] = unreadable(path, error)
        opened = list(by_path.values())
        _refuse_idle_providers(providers, opened)
        _refuse_idle_releases(older, opened)
        for path, wheel in by_path.items():
            with progress.task(f"check {path.name}"):
                expected = replace(_expectations(wheel, project, variants), gpus=gpus)
                beside = _providers_of(wheel, providers, opened)
                before, alike = _older(wheel, older), _same_version(wheel, opened)
                report = replace(audit(wheel, expected, beside, before, alike), wheel=path)
                if not any(found.code in _DAMAGE for found in report.findings):
                    package = _package_of(wheel, project)
                    settings = package.settings if package else Settings()
                    notes = (note for file in sets[path] for note in size_notes(file, settings))
                    report = replace(report, notes=tuple(notes))
                reports[path] = report
    return [reports[path] for path in sets]


def _open_all(paths: Iterable[Path], stack: ExitStack) -> list[Wheel]:
    fronts = dict.fromkeys(set_of(path)[0] for path in paths)
    return [stack.enter_context(open_wheel(path)) for path in fronts]


def compare(
    wheel: Path, project: Project, *, against: Sequence[Path] = (), since: Sequence[Path] = ()
) -> Report:
    """The part of `check` that is about the Cython ABI."""
    with ExitStack() as stack:
        (ours,), providers, older = (_open_all(paths, stack) for paths in ([wheel], against, since))
        report = audit_cython_abi(ours, _expectations(ours, project, ()), providers, older)
    return replace(report, wheel=wheel)


@dataclass(frozen=True)
class CythonUse:
    """Enough to tell which wheels are worth fetching for `compare`."""

    has_cython: bool
    names_bindings: bool
    offers_declarations: bool


def cython_use(wheel: Path) -> CythonUse:
    with open_wheel(wheel) as opened:
        archive = opened.archive
        offers = any(member.endswith((".pxd", "_api.h")) for member in archive.members)
        variants = [Modules(archive, view) for view in opened.views]
        has_cython = offers or any(modules.has_cython for modules in variants)
        names = has_cython and any(modules.may_mention("cuda.bindings") for modules in variants)
    return CythonUse(has_cython, names, offers)


def require_passed(reports: Iterable[Report]) -> None:
    """Raise one error that lists every finding, if there is any."""
    errors = [
        WheelweldError(f"{f.code}: {some(list(f.files))}: {f.message}", fix=f.fix, file=r.wheel)
        for r in reports
        for f in r.findings
    ]
    if errors:
        raise combined(errors)


def validate_waivers(project: Project) -> None:
    """Refuse a waiver that waives nothing: its author believes that it does."""
    waivable = [code for code in Code if code not in UNWAIVABLE]
    errors = []
    for package in project.packages:
        for code in package.settings.waive:
            if code in UNWAIVABLE:
                cause, fix = f"'{code}' cannot be waived", "remove the waiver and mend the wheel"
            elif code not in waivable:
                cause, fix = f"unknown code '{code}' in the waivers", suggest(code, waivable)
            else:
                continue
            errors.append(key_error(package.pyproject_file, code, cause, fix))
    if errors:
        raise combined(errors)


def _expectations(
    wheel: Wheel, project: Project | None, variants: Sequence[Variant] | None
) -> Expectations:
    package = _package_of(wheel, project)
    if wheel.archive.platforms == ["any"] and not wheel.variants:
        variants = ()
    elif variants is None:
        declared = (project.versions if project else Versions()).cuda
        majors = [cuda for cuda in declared if not package or package.serves(cuda.variant)]
        by_torch = package is not None and any(variant.torch for variant in wheel.variants)
        served = [v for c in majors for v in (by_torch and c.torch_variants) or [c.variant]]
        variants = served if _is_per_major(wheel, package) else ()
    if package is None:
        return Expectations(tuple(variants))
    settings = package.settings
    kernels = must_ship_kernels(package)
    return Expectations(tuple(variants), settings.static_cudart, settings.waive, kernels)


def _package_of(wheel: Wheel, project: Project | None) -> Package | None:
    packages = project.packages if project else ()
    return next((found for found in packages if found.name == wheel.archive.name), None)


def _is_per_major(wheel: Wheel, package: Package | None) -> bool:
    return wheel.merged or (package is not None and builds_per_major(package))


def _providers_of(wheel: Wheel, named: list[Wheel], checked: list[Wheel]) -> list[Wheel]:
    names = {provider.archive.name for provider in named}
    siblings = [w for w in checked if wheel.archive.requires(w.archive)]
    return [
        other
        for other in (*named, *(w for w in siblings if w.archive.name not in names))
        if other.archive.name != wheel.archive.name
        and installs_beside(wheel.archive, other.archive)
    ]


def _same_version(wheel: Wheel, checked: list[Wheel]) -> dict[str, set[Requirement]]:
    """The requirements of its wheels for other platforms or Pythons, by file name."""
    own, found = wheel.archive, {}
    for other in (one.archive for one in checked):
        if (other.name, other.version) == (own.name, own.version) and other.tags != own.tags:
            with suppress(ArchiveError):  # which its own report has
                found[other.path.name] = set(other.requirements)
    return found


def _refuse_idle_providers(providers: list[Wheel], wheels: list[Wheel]) -> None:
    """A comparison that was asked for and never made must not pass."""
    for provider in providers:
        if wheels and not any(_providers_of(wheel, [provider], []) for wheel in wheels):
            raise UsageError(
                "none of the checked wheels could be installed beside it",
                file=provider.archive.path,
                fix="give --against another project's wheel, for the same platform",
            )


def _older(wheel: Wheel, releases: list[Wheel]) -> list[Wheel]:
    """Those of its project and platform. Of one version, the wheel for its own Python is enough."""
    archive = wheel.archive
    pythons = {(tag.interpreter, tag.abi) for tag in archive.tags}
    fitting = [
        other
        for other in releases
        if other.archive.name == archive.name
        and (installs_beside(archive, other.archive) or archive.platforms == ["any"])
    ]
    fitting.sort(key=lambda w: any((t.interpreter, t.abi) in pythons for t in w.archive.tags))
    return list({other.archive.version: other for other in fitting}.values())


def _refuse_idle_releases(releases: list[Wheel], wheels: list[Wheel]) -> None:
    for release in releases:
        if wheels and not any(_older(wheel, [release]) for wheel in wheels):
            raise UsageError(
                "is no release of any of the checked wheels",
                file=release.archive.path,
                fix="give --since an older wheel of the same project, for the same platform",
            )
