"""Rules on what a wheel's METADATA says."""

from collections.abc import Iterator

from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.subject import Subject


def uneven_requirements(subject: Subject) -> Iterator[Finding]:
    ours = set(subject.archive.requirements)
    for name, theirs in subject.same_version.items():
        if differing := sorted(map(str, ours ^ theirs)):
            yield Finding(
                Code.UNEVEN_REQUIREMENTS,
                f"{subject.archive.dist_info}/METADATA",
                f"has other requirements than {name} ({some(differing)}), "
                "and uv and Poetry lock every platform from one wheel's",
                "give all the same Requires-Dist, with markers, as `wheelweld release` does",
            )
            return
