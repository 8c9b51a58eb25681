"""Setting a package's version, and moving its siblings' pins along with it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import Specifier
from packaging.version import InvalidVersion, Version

from wheelweld.config.project import Package, Project
from wheelweld.config.requirements import is_for_another_major, majors_named
from wheelweld.config.tomledit import Place, TomlEdit
from wheelweld.config.versions import VERSIONS_FILE
from wheelweld.errors import WheelweldError
from wheelweld.releasing.tags import has_version_from_git, tag_to_make, version_read_from
from wheelweld.scaffolding.changes import Change, Outcome, apply

_REQUIREMENT_LISTS = re.compile(
    r"build-system\.requires|project\.dependencies|project\.optional-dependencies\..+|"
    r"dependency-groups\..+|tool\.wheelweld\.(majors\..+|([^.]+\.)?build-requires)"
)
_CLAUSE = re.compile(r"(===|==|~=|!=|<=|>=|<|>)(\s*)([\w.!+*-]+)")


@dataclass(frozen=True)
class Replacement:
    file: Path
    old: str
    new: str


def set_version(project: Project, package: Package, new: Version) -> list[Replacement]:
    """Edit the pyproject.toml files, keeping their layout. A refusal leaves all as they were.

    Where the version comes from git, only the pins on it move. Those for a major that the package
    does not serve stay, since there it comes from the index.
    """
    from_git = has_version_from_git(package)
    if from_git:
        _require_readable_tag(project, package, new)
    old = None if from_git else _written_version(package)
    replaced: list[Replacement] = []
    edits = []
    owners = {other.pyproject_file: other for other in (package, *project.packages)}
    for file in filter(Path.exists, dict.fromkeys([*owners, project.root / "pyproject.toml"])):
        owner = owners.get(file)
        variants = [
            c.variant for c in project.versions.cuda if not owner or owner.serves(c.variant)
        ]
        from_index = [variant for variant in variants if not package.serves(variant)]
        if from_index and from_index == variants and owner != package:
            continue
        edits.append(edit := TomlEdit(file))
        holds_version = file == package.pyproject_file and not from_git
        if holds_version and edit.data["project"]["version"] != str(new):
            replaced.append(Replacement(file, edit.data["project"]["version"], str(new)))
            edit.replace_string(("project", "version"), str(new))
        for place, line in list(_requirements(edit.data)):
            listed_under = " ".join(str(key) for key in place).lower()
            if not _is_pin_on(package, line, new, listed_under):
                continue
            # A line for every major must go on admitting the index's releases for the others.
            is_shared = bool(from_index) and not majors_named(Requirement(line), listed_under)
            if (moved := _moved_pin(line, old, new, file, keeps_floor=is_shared)) != line:
                replaced.append(Replacement(file, line, moved))
                edit.replace_string(place, moved)
    apply(Change(edit.path, Outcome.EDITED, edit.text()) for edit in edits if edit.changed)
    return replaced


def toolkit_warning(project: Project, package: Package, version: Version) -> str | None:
    """What is left to do when the checkout's bindings move to another minor than the toolkit's."""
    minor = f"{version.major}.{version.minor}"
    toolkits = [c.minor_release for c in project.versions.cuda if package.serves(c.variant)]
    if not package.is_the_bindings or minor in toolkits:
        return None
    return (
        f"cuda-bindings {version} goes with the headers of CUDA {minor}: make that the toolkit of "
        f"CUDA {version.major} in {VERSIONS_FILE.as_posix()}, and run `wheelweld init --refresh`"
    )


def _require_readable_tag(project: Project, package: Package, version: Version) -> None:
    tag = tag_to_make(project, package, version)
    if (read := version_read_from(package, tag)) not in (None, str(version)):
        raise WheelweldError(
            f"its tag_regex reads the tag '{tag}' as {read or 'no version'}",
            file=package.pyproject_file,
            fix="choose another version" if read else "set tag-prefix in [tool.wheelweld]",
        )


def _written_version(package: Package) -> Version | None:
    written = package.pyproject.get("project", {}).get("version")
    if not isinstance(written, str):
        raise WheelweldError(
            f"the version of {package.name} is not written in its [project] table",
            file=package.pyproject_file,
            fix="set it where the build backend reads it from, or make it static",
        )
    try:
        return Version(written)
    except InvalidVersion:
        return None


def _requirements(value: object, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Each requirement in a pyproject.toml, with its place."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _requirements(item, (*place, key))
    elif isinstance(value, list) and _REQUIREMENT_LISTS.fullmatch(".".join(map(str, place))):
        yield from (((*place, i), item) for i, item in enumerate(value) if isinstance(item, str))


def _is_pin_on(package: Package, line: str, version: Version, listed_under: str) -> bool:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return False
    if requirement.url or not package.is_named(requirement.name):
        return False
    return not is_for_another_major(requirement, package, version, listed_under)


def _moved_pin(
    line: str, old: Version | None, new: Version, file: Path, *, keeps_floor: bool
) -> str:
    pin, semicolon, marker = line.partition(";")
    still_fits = _admits(line, new)

    def move(clause: re.Match[str]) -> str:
        operator, space, bound = clause.groups()
        fits = Specifier(operator + bound).contains(new, prereleases=True)
        # A floor at the old version says "at least the sibling that I came out with".
        is_floor = operator in (">=", "~=") and not keeps_floor
        follows = is_floor and (Version(bound) == old or not still_fits)
        return clause[0] if fits and not follows else operator + space + _bound(clause, new)

    moved = _CLAUSE.sub(move, pin) + semicolon + marker
    if not _admits(moved, new):
        cause = f"'{line}' rules out {new}, so nothing was changed"
        raise WheelweldError(cause, file=file, fix="edit that requirement by hand")
    return moved


def _bound(clause: re.Match[str], new: Version) -> str:
    """A bound that admits `new`, in as many digits as the clause had."""
    operator, _, bound = clause.groups()
    epoch = f"{new.epoch}!" if new.epoch else ""
    digits = len(Version(bound.removesuffix(".*")).release) if operator != "===" else 0
    release = [*new.release, *[0] * digits][:digits]
    if operator in ("!=", ">"):
        return bound
    if bound.endswith(".*"):
        return epoch + ".".join(map(str, release)) + ".*"
    if operator == "<":
        # The same digit goes up as before: <0.2 becomes <0.3, and <2.0 becomes <3.0.
        place = max((i for i, digit in enumerate(Version(bound).release) if digit), default=0)
        ceiling = [*release[:place], release[place] + 1, *[0] * (digits - place - 1)]
        return epoch + ".".join(map(str, ceiling))
    if operator == "~=":
        suffix = new.public.removeprefix(new.base_version)
        return epoch + ".".join(map(str, release)) + (suffix if new.is_prerelease else "")
    return str(new) if operator in ("==", "===") else new.public


def _admits(line: str, version: Version) -> bool:
    return Requirement(line).specifier.contains(version, prereleases=True)
