"""The commit and the tags that a release is made from, and the versions that they call for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelweld.config.project import Project
from wheelweld.config.versions import VERSIONS_FILE
from wheelweld.errors import WheelweldError, suggest
from wheelweld.git import git, git_root
from wheelweld.releasing.folder import is_output
from wheelweld.sources.listing import source_files
from wheelweld.sources.outside import outside_files

_EDITED = "-dirty"
_TAG = re.compile(r"(?:(?P<package>.+?)[-/@])??v?(?P<version>\d+(?:\.\d+)+[\w.!+-]*)")


def current_commit(project: Project) -> str | None:
    """HEAD, marked if the checkout differs from it. `None` outside a git repository."""
    if (repository := git_root(project.root)) is None:
        return None
    commit = _git(project, "rev-parse", "--verify", "HEAD").strip()
    options = ("--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=none")
    changes = _git(project, "status", *options).split("\0")[:-1]
    new = [repository / change[3:] for change in changes if change.startswith("??")]
    # Any tracked file counts, since one that is gone cannot be known to have been an input.
    edited = len(new) < len(changes) or (new and not _inputs(project).isdisjoint(new))
    return commit + (_EDITED if edited else "")


def _inputs(project: Project) -> set[Path]:
    """The files that a release reads, and their folders: git lists a link to one as a whole."""
    found = {project.root / VERSIONS_FILE, project.root / "pyproject.toml"}
    for package in project.packages:
        own = source_files(package.path)
        found.update(file for file in own + outside_files(package, own) if not is_output(file))
    return found.union(*(file.parents for file in found))


def release_tags_at_head(project: Project) -> list[str]:
    """The tags of HEAD that name a version of this project's packages."""
    names = {None, *_names(project)}
    return [tag for tag in _tags_at_head(project) if (parsed := _parse(tag)) and parsed[0] in names]


def tagged_packages(project: Project, tags: Sequence[str]) -> set[str]:
    """The packages that `tags` release. No tag at all leaves none of them out."""
    names = _names(project)
    named = {parsed[0] for tag in tags if (parsed := _parse(tag))}
    return {name for alias, name in names.items() if not tags or named & {None, alias}}


def version_faults(
    project: Project, versions: Mapping[str, Version], tags: Sequence[str]
) -> Iterator[WheelweldError]:
    """Why packages at these `versions` cannot be published under `tags`."""
    for name, version in versions.items():
        if version.is_devrelease or version.local:
            yield WheelweldError(
                f"{name} {version} is a {'local' if version.local else 'dev'} version",
                fix=f"run `wheelweld version {name} {version.base_version}`; "
                "or pass --snapshot for a set that will not be published",
            )
    names = _names(project)
    for tag in tags:
        if (parsed := _parse(tag)) is None:
            fix = "write v1.2.3 for every package, or NAME-v1.2.3 for one"
            yield WheelweldError(f"the tag '{tag}' names no version", fix=fix)
            continue
        package, tagged = parsed
        if package and package not in names:
            yield WheelweldError(f"the tag '{tag}' names no package", fix=suggest(package, names))
            continue
        for name, version in versions.items():
            if version != tagged and (package is None or names[package] == name):
                yield WheelweldError(
                    f"{name} is at {version}, but the tag '{tag}' says {tagged}",
                    fix=f"run `wheelweld version {name} {tagged}`, commit, and tag again",
                )


def checkout_faults(
    project: Project, commit: str | None, tags: Sequence[str]
) -> Iterator[WheelweldError]:
    """Why the checkout, at `commit`, is not what `tags` stand for. A tag need not exist yet."""
    for tag in tags:
        name = tag.removeprefix("refs/tags/")
        if commit and commit.endswith(_EDITED):
            cause = f"the checkout has changes that are not committed, so this is not '{tag}'"
            yield WheelweldError(cause, fix="commit or remove them, or pass --snapshot")
        elif name in _git(project, "tag").split() and name not in _tags_at_head(project):
            yield WheelweldError(
                f"HEAD is not the commit that has the tag '{tag}'", fix="check it out"
            )


def _parse(tag: str) -> tuple[str | None, Version] | None:
    if match := _TAG.fullmatch(tag.removeprefix("refs/tags/")):
        try:
            return match["package"] and canonicalize_name(match["package"]), Version(
                match["version"]
            )
        except InvalidVersion:
            pass
    return None


def _names(project: Project) -> dict[str, str]:
    by_folder = {str(canonicalize_name(p.path.name)): p.name for p in project.packages}
    return by_folder | {package.name: package.name for package in project.packages}


def _tags_at_head(project: Project) -> list[str]:
    return _git(project, "tag", "--points-at", "HEAD").split()


def _git(project: Project, *arguments: str) -> str:
    """What git says; nothing, outside a repository."""
    if (repository := git_root(project.root)) is None:
        return ""
    try:
        return git(project.root, *arguments)
    except WheelweldError as error:
        raise WheelweldError(
            f"git cannot tell which commit this is: {error.cause}",
            file=repository,
            fix=error.fix or "make `git status` and `git rev-parse HEAD` work here",
        ) from error
