"""A release's Cython ABI: what it takes from cuda-bindings, and what others took from it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from merge_wheels import MergeError, read_manifest
from wheelweld.building.distributions import Distribution
from wheelweld.checking.findings import Code, Finding, Report
from wheelweld.checking.flow import compare, cython_use, require_passed
from wheelweld.config.project import Project
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.environments.downloads import fetch_wheel
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.uv import UnresolvableError
from wheelweld.files import copy_into
from wheelweld.releasing.record import Entry
from wheelweld.releasing.release_spec import ReleaseSpec
from wheelweld.testing.testbed import floors_of

_NEWEST_GLIBC = "manylinux_2_40"  # that uv knows of


def verify_cython_abi(
    spec: ReleaseSpec, found: Mapping[Distribution, Entry], progress: Progress
) -> list[str]:
    """Raise if a wheel breaks either way. Returns notes on what was compared."""
    wheels = (d for d in found if d.is_wheel and d.name in spec.released)
    uses = {wheel: use for wheel in wheels if (use := cython_use(wheel.path)).has_cython}
    uncompared = {wheel.name for wheel, use in uses.items() if use.offers_declarations}
    fitting: dict[str, set[Version]] = defaultdict(set)
    reports, notes = [], []
    for wheel, use in uses.items():
        targets = list(filter(wheel.serves, spec.targets))
        unproved = [target for target in targets if not found[wheel].imports.get(target.label)]
        with (
            progress.task(f"compare the Cython ABI of {wheel.path.name}"),
            scratch_folder() as folder,
        ):
            if use.names_bindings and (bindings := sorted({*_bindings_for(wheel, unproved)})):
                reports.append(_against_bindings(wheel, bindings, spec.project))
                fitting[wheel.name].update(map(_version_of, bindings))
            if older := _newest_release(wheel, targets, folder):
                report, break_notes = _since(wheel, older, spec.project)
                reports.append(report)
                notes += break_notes
                uncompared.discard(wheel.name)
    require_passed(reports)
    for name, versions in fitting.items():
        listed = ", ".join(map(str, sorted(versions)))
        notes.append(f"where {name} was not imported, it was compared with cuda-bindings {listed}")
    for name in sorted(uncompared):
        notes.append(f"the index has no earlier wheel of {name} to compare its Cython ABI with")
    return notes


def announces_a_break(old: Version, new: Version) -> bool:
    """As semantic versioning has it: the first number that is not 0 has gone up."""
    was, now = ((v.epoch, v.major, v.minor, v.micro) for v in (old, new))
    place = next((place for place in (1, 2) if was[place]), 3)
    return now[: place + 1] > was[: place + 1]


def _bindings_for(wheel: Distribution, targets: Sequence[Target]) -> Iterator[Path]:
    """Both ends of each major's range, which an import would have been tried beside."""
    for variant, floor in floors_of(wheel.path).items():
        if not floor:
            continue
        for target in targets:
            for end in ("lowest", "highest"):
                allowed = f"cuda-bindings>={floor},<{variant.major + 1}"
                yield fetch_wheel(allowed, target, f"--resolution={end}")


def _against_bindings(wheel: Distribution, bindings: list[Path], project: Project) -> Report:
    fix = "raise that major's bindings-floor in the versions file, or cimport only what it has"
    return _with_fix(compare(wheel.path, project, against=bindings), Code.BROKEN_CIMPORT, fix)


def _newest_release(wheel: Distribution, targets: Sequence[Target], folder: Path) -> Path | None:
    """Up to the wheel's own version, so that a fix to an old series is held to that series."""
    found: dict[Path, Target] = {}
    for target in targets:
        # It is only read, so it may be for a newer system than the target's.
        any_glibc = re.sub(r"manylinux.*", _NEWEST_GLIBC, target.platform.uv_target)
        anywhere = replace(target, platform=replace(target.platform, uv_target=any_glibc))
        try:
            wanted = f"{wheel.name}<={wheel.version.public}"
            found.setdefault(fetch_wheel(wanted, anywhere, "--prerelease=disallow"), anywhere)
        except UnresolvableError:
            continue
    newest = max(found, key=_version_of, default=None)
    return newest and _with_its_set(newest, found[newest], folder)


def _with_its_set(wheel: Path, target: Target, folder: Path) -> Path:
    """`wheel`, or if it is the front of a split set, its copy in `folder` beside the rest."""
    with suppress(MergeError):  # one that was merged by no wheelweld may be anything
        if (manifest := read_manifest(wheel)) and manifest.split:
            for project in manifest.split_projects[1:]:
                copy_into(fetch_wheel(f"{project}=={_version_of(wheel)}", target), folder)
            return copy_into(wheel, folder)
    return wheel


def _since(wheel: Distribution, older: Path, project: Project) -> tuple[Report, list[str]]:
    report, old = compare(wheel.path, project, since=[older]), _version_of(older)
    breaks = f"{wheel.name} {wheel.version} breaks packages that were compiled against {old}"
    if announces_a_break(old, wheel.version):
        is_broken = any(f.code is Code.ABI_BREAK for f in (*report.findings, *report.waived))
        notes = [f"{breaks}, as its version says"] if is_broken else []
        if unread := [f.file for f in report.findings if f.code is Code.UNREAD_ABI]:
            notes.append(
                f"{unread[0]} was not compared with {old}, whose ABI this version may break"
            )
        return replace(report, findings=()), notes
    notes = [
        f"{breaks}, which is waived: {why}"
        for finding, why in report.waived.items()
        if finding.code is Code.ABI_BREAK
    ]
    announcing = f"{old.major + 1}.0" if old.major else f"0.{old.minor + 1}"
    fix = f"restore it; or announce the break with version {announcing}; or waive abi-break"
    return _with_fix(report, Code.ABI_BREAK, fix), notes


def _with_fix(report: Report, code: Code, fix: str) -> Report:
    def advised(finding: Finding) -> Finding:
        return replace(finding, fix=fix) if finding.code is code else finding

    return replace(report, findings=tuple(map(advised, report.findings)))


def _version_of(wheel: Path) -> Version:
    return parse_wheel_filename(wheel.name)[1]
