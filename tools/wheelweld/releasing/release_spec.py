"""What one release is made from: its packages, targets, commit and tags."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from wheelweld.checking.flow import validate_waivers
from wheelweld.config.project import Package, Project, packages_named
from wheelweld.config.settings import key_error
from wheelweld.config.targets import Target
from wheelweld.config.versions import VERSIONS_FILE
from wheelweld.errors import WheelweldError
from wheelweld.git import git, git_root
from wheelweld.releasing.builders import builder_for
from wheelweld.releasing.folder import is_output
from wheelweld.releasing.tags import Tag, has_version_from_git, read_tag, tag_to_make
from wheelweld.sources.listing import declared_files

_EDITED = "-dirty"


@dataclass(frozen=True)
class ReleaseSpec:
    project: Project
    targets: list[Target]
    complete: bool  # False for a part
    snapshot: bool
    tags: list[Tag]
    commit: str | None
    builder: str | None = None  # as `--builder` gives it
    compiled: frozenset[Package] = frozenset()  # those that this machine builds for each target

    @classmethod
    def of(
        cls, project: Project, targets: list[Target], *, complete: bool, tag: str, snapshot: bool
    ) -> "ReleaseSpec":
        if not project.packages:
            raise WheelweldError(f"there is no package in {project.root}")
        validate_waivers(project)
        if tag:
            tags = [read_tag(project, tag)]
        else:
            tags = _release_tags(
                project, _tags_at_head(project) if complete and not snapshot else []
            )
        return cls(project, targets, complete, snapshot, tags, current_commit(project))

    @property
    def released(self) -> set[str]:
        """The names of the packages that the tags release. With no tag, all of them."""
        if not self.tags:
            return {package.name for package in self.project.packages}
        return {package.name for tag in self.tags for package in tag.packages}

    def builders_of(self, target: Target) -> set[str]:
        return {builder_for(package, target, self.builder) for package in self.compiled}

    def to_build(self) -> Project:
        """The project cut down to the released packages and the siblings that they build with."""
        project, released = self.project, self.released
        names = (n for name in released for n in project.package(name).build_requires_of_any_major)
        tools = packages_named(names, project.packages)
        # Its backend may ask for the builds of such a sibling, which no index has by their names.
        siblings = {s for name in released for s in project.siblings_of(project.package(name))}
        tools |= {sibling for sibling in siblings if sibling.has_suffixed_builds}
        needed = project.with_siblings(tool for tool in tools if tool.name not in released)
        return project.only(released | {package.name for package in needed})

    def version_faults(self, versions: Mapping[str, Version]) -> list[WheelweldError]:
        """A part with no tag is not judged: the join knows whether it is for a snapshot."""
        if not self.tags and (self.snapshot or not self.complete):
            return []
        released = {name: version for name, version in versions.items() if name in self.released}
        faults = list(_version_faults(self.project, released, self.tags))
        if not self.tags:
            faults += _tagged_elsewhere(self.project, released)
        return faults + list(checkout_faults(self.project, self.commit, self.tags))

    def written_versions(self) -> dict[str, Version]:
        """Those that are known before anything is built."""
        versions = {}
        for package in self.project.packages:
            if (written := package.pyproject.get("project", {}).get("version")) is not None:
                try:
                    versions[package.name] = Version(str(written))
                except InvalidVersion as error:
                    raise key_error(package.pyproject_file, "version", str(error)) from error
        return versions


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
        found.update(file for file in declared_files(package) if not is_output(file))
    return found.union(*(file.parents for file in found))


def _release_tags(project: Project, names: Sequence[str]) -> list[Tag]:
    """Those of these tags that name a version of this project's packages."""
    tags = []
    for name in names:
        with suppress(WheelweldError):
            tags.append(read_tag(project, name))
    return tags


def _version_faults(
    project: Project, versions: Mapping[str, Version], tags: Sequence[Tag]
) -> Iterator[WheelweldError]:
    """Why packages at these `versions` cannot be published under `tags`."""
    for name, version in versions.items():
        package = project.package(name)
        tagged = [tag for tag in tags if package in tag.packages]
        for tag in tagged:
            if version != tag.version:
                yield WheelweldError(
                    f"{name} is at {version}, but the tag '{tag.name}' says {tag.version}",
                    fix=_how_to_release(project, package, tag.version),
                )
        if (version.is_devrelease or version.local) and all(t.version == version for t in tagged):
            yield WheelweldError(
                f"{name} {version} is a {'local' if version.local else 'dev'} version",
                fix=f"{_how_to_release(project, package, Version(version.base_version))}; "
                "or pass --snapshot for a set that will not be published",
            )


def _tagged_elsewhere(
    project: Project, versions: Mapping[str, Version]
) -> Iterator[WheelweldError]:
    """For a HEAD with no tag. Its files would pass for those of the commit that has one."""
    for tag in _release_tags(project, _git(project, "tag").split()):
        if any(versions.get(package.name) == tag.version for package in tag.packages):
            yield WheelweldError(
                f"HEAD is not the commit that has the tag '{tag.name}'",
                fix="give HEAD a new version and tag, or pass --snapshot for a trial",
            )


def _how_to_release(project: Project, package: Package, version: Version) -> str:
    if not has_version_from_git(package):
        written = "version" in package.pyproject.get("project", {})
        step = f"run `wheelweld version {package.name} {version}`"
        step = step if written else f"set {version} where its backend reads the version"
        return f"{step}, commit, and tag again"
    tag = tag_to_make(project, package, version)
    if tag in _tags_at_head(project):
        return "have its version plug-in match only its own tags, or remove the others from HEAD"
    return f"its version comes from git: run `git tag {tag}`"


def checkout_faults(
    project: Project, commit: str | None, tags: Sequence[Tag]
) -> Iterator[WheelweldError]:
    """Why the checkout, at `commit`, is not what `tags` stand for. A tag need not exist yet."""
    for tag in tags:
        name = tag.name
        if commit and commit.endswith(_EDITED):
            cause = f"the checkout has changes that are not committed, so this is not '{name}'"
            yield WheelweldError(cause, fix="commit or remove them, or pass --snapshot")
        elif name in _git(project, "tag").split() and name not in _tags_at_head(project):
            yield WheelweldError(
                f"HEAD is not the commit that has the tag '{name}'", fix="check it out"
            )


def _tags_at_head(project: Project) -> list[str]:
    return _git(project, "tag", "--points-at", "HEAD").split()


def _git(project: Project, *arguments: str) -> str:
    """git's output, or nothing outside a repository."""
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
