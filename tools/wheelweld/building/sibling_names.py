"""Siblings whose build backend names each build, as in `NAME-cu12`, where the merged wheel is NAME.

A build requires its sibling's build by that name. The finished wheel requires the merged sibling.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from merge_wheels import Variant
from merge_wheels._editing import replace_metadata_fields
from merge_wheels._formats.names import split_project
from wheelweld.config.project import Package, packages_named
from wheelweld.wheels import merger_errors, read_metadata


def name_of_build(package: Package, wheel: Path) -> str:
    """The name under which one of its unmerged wheels is required."""
    if package.settings.wheel_name:
        return canonicalize_name(wheel.name.partition("-")[0])
    return package.name


def as_built(requirements: Iterable[str], built_names: Mapping[str, str]) -> list[str]:
    """Build requirements, with each sibling under the name that its unmerged wheel has."""

    def renamed(line: str) -> str:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:  # which the installer reports
            return line
        if not (name := built_names.get(canonicalize_name(requirement.name))):
            return line
        requirement.name = name
        return str(requirement)

    return [*map(renamed, requirements)] if built_names else [*requirements]


def requiring_merged_siblings(
    wheel: Path, siblings: Sequence[Package], built_names: Mapping[str, str], output_dir: Path
) -> Path:
    """`wheel`, or a copy of it that requires none of the `siblings` by the name of a build."""
    if not any(sibling.settings.wheel_name for sibling in siblings):
        return wheel
    lines = read_metadata(wheel).get_all("Requires-Dist", [])
    package_names = {built: name for name, built in built_names.items()}
    rewritten = [new for line in lines for new in _for_merged(line, siblings, package_names)]
    if rewritten == lines:
        return wheel
    with merger_errors():
        return replace_metadata_fields(wheel, {"Requires-Dist": rewritten}, output_dir)


def _for_merged(
    line: str, siblings: Sequence[Package], package_names: Mapping[str, str]
) -> Iterator[str]:
    """`lib-cu12==1` gives `lib==1`, which all majors share, and `lib[cu12]==1`, for the rest."""
    requirement = Requirement(line)
    name = canonicalize_name(requirement.name)
    found = packages_named([package_names.get(name, name)], siblings)
    variants = [Variant(label.major) for label in split_project(name)[1] if label.major]
    # Under a major that the sibling does not serve, that name is the index's.
    serving = (
        p for p in found if p.settings.per_major is not False and all(map(p.serves, variants))
    )
    merged_name = next((sibling.settings.wheel_name for sibling in serving), None)
    if merged_name is None or canonicalize_name(merged_name) == name:
        yield line
        return
    requirement.name = merged_name
    yield str(requirement)
    if variants:
        requirement.extras |= {variant.label for variant in variants}
        yield str(requirement)
