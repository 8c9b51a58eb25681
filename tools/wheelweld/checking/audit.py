"""Running every rule on one wheel."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from wheelweld.checking.archive import Archive, ArchiveError
from wheelweld.checking.findings import Code, Finding, Report
from wheelweld.checking.rules import (
    cython_abi,
    includes,
    kernels,
    layout,
    libraries,
    loadable,
    majors,
    member_hashes,
    metadata,
    segments,
    symbols,
)
from wheelweld.checking.subject import Expectations, Subject
from wheelweld.checking.views import Wheel

_LINUX_FLAVOUR = re.compile(r"^(?:many|musl)linux(?:\d+|_\d+_\d+)")
_RULES = (
    majors.dev_build,
    majors.missing_majors,
    majors.missing_modules,
    majors.wrong_majors,
    kernels.no_kernels,
    kernels.one_sided_kernels,
    kernels.uncovered_gpus,
    kernels.compressed_kernels,
    kernels.unread_kernels,
    loadable.bad_binaries,
    loadable.newer_systems,
    loadable.native_code,
    segments.executable_stacks,
    segments.misaligned_segments,
    loadable.missing_inits,
    loadable.unstable_abi,
    libraries.bundled_libraries,
    libraries.shared_cudart,
    libraries.torch_cuda_links,
    libraries.bare_msvcp,
    libraries.absolute_rpaths,
    libraries.dead_rpaths,
    libraries.missing_libraries,
    symbols.missing_symbols,
    symbols.sourceless_symbols,
    cython_abi.broken_cimports,
    cython_abi.abi_breaks,
    layout.namespace_inits,
    layout.hidden_types,
    layout.hidden_pxds,
    includes.missing_includes,
    layout.stray_files,
    layout.dead_copies,
    layout.library_copies,
    metadata.uneven_requirements,
)


def audit(
    wheel: Wheel,
    expected: Expectations,
    providers: Sequence[Wheel],
    older: Sequence[Wheel],
    same_version: Mapping[str, set[Requirement]],
) -> Report:
    """Judge `wheel`. `providers` are the wheels that it will be installed beside."""
    if len(expected.variants) == 1 and not wheel.variants:
        wheel = replace(wheel, views=(replace(wheel.views[0], variant=expected.variants[0]),))
    subject = Subject(wheel, expected, providers, older, same_version)
    report = _report(subject, _findings(subject))
    damaged = any(found.code in (Code.BAD_ARCHIVE, Code.BAD_RECORD) for found in report.findings)
    return report if damaged else replace(report, gpu_code=tuple(kernels.gpu_code(subject)))


def audit_cython_abi(
    wheel: Wheel, expected: Expectations, providers: Sequence[Wheel], older: Sequence[Wheel]
) -> Report:
    subject = Subject(wheel, expected, providers, older)
    return _report(subject, [*cython_abi.broken_cimports(subject), *cython_abi.abi_breaks(subject)])


def unreadable(path: Path, error: ArchiveError) -> Report:
    """The report on a file that no rule could look at."""
    return Report(path, (), (_as_finding(path, error),), {})


def installs_beside(wheel: Archive, other: Archive) -> bool:
    """Whether the two are for one operating system and processor."""
    return "any" in other.platforms or not _systems(wheel).isdisjoint(_systems(other))


def _systems(archive: Archive) -> set[str]:
    return {_LINUX_FLAVOUR.sub("linux", platform) for platform in archive.platforms}


def _report(subject: Subject, found: Iterable[Finding]) -> Report:
    findings, waivers = _by_cause(found), subject.expected.waivers
    return Report(
        subject.archive.path,
        subject.wheel.variants,
        findings=tuple(finding for finding in findings if finding.code not in waivers),
        waived={finding: waivers[finding.code] for finding in findings if finding.code in waivers},
    )


def _findings(subject: Subject) -> Iterator[Finding]:
    damaged = False
    try:
        for finding in member_hashes.check_record(subject.archive):
            damaged = True
            yield finding
        for rule in _RULES:
            yield from rule(subject)
    except ArchiveError as error:
        if error.file != subject.archive.path:
            raise
        if not damaged:
            yield _as_finding(subject.archive.path, error)


def _as_finding(path: Path, error: ArchiveError) -> Finding:
    return Finding(Code.BAD_ARCHIVE, path.name, error.cause, error.fix)


def _by_cause(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for all the files of which the same is said."""
    files = defaultdict(set)
    for finding in findings:
        files[finding.code, finding.message, finding.fix].add(finding.file)
    folded = []
    for (code, message, fix), names in files.items():
        first, *others = sorted(names)
        folded.append(Finding(code, first, message, fix, tuple(others)))
    codes = list(Code)
    return sorted(folded, key=lambda f: (codes.index(f.code), f.file, f.message))
