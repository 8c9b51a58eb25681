"""What one release is of, and what it is held to."""

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from wheelweld.checking.flow import validate_waivers
from wheelweld.config.project import Project
from wheelweld.config.settings import key_error
from wheelweld.config.targets import Target
from wheelweld.errors import WheelweldError
from wheelweld.releasing import revision
from wheelweld.releasing.tags import Tag, read_tag


@dataclass(frozen=True)
class Terms:
    project: Project
    targets: list[Target]
    complete: bool  # False for a part
    snapshot: bool
    tags: list[Tag]
    commit: str | None

    @classmethod
    def of(
        cls, project: Project, targets: list[Target], *, complete: bool, tag: str, snapshot: bool
    ) -> "Terms":
        if not project.packages:
            raise WheelweldError(f"there is no package in {project.root}")
        validate_waivers(project)
        if tag:
            tags = [read_tag(project, tag)]
        else:
            tags = revision.release_tags_at_head(project) if complete and not snapshot else []
        return cls(project, targets, complete, snapshot, tags, revision.current_commit(project))

    @property
    def released(self) -> set[str]:
        """The names of the packages that the tags release. No tag at all leaves none out."""
        named = (package for tag in self.tags for package in tag.packages)
        return {package.name for package in (named if self.tags else self.project.packages)}

    def to_build(self) -> Project:
        """The project cut down to the released packages and the siblings that they build with."""
        project, released = self.project, self.released
        tools = set().union(*(project.package(name).build_requires for name in released))
        needed = project.with_siblings(p for p in project.packages if p.name in tools - released)
        return project.only(released | {package.name for package in needed})

    def version_faults(self, versions: Mapping[str, Version]) -> list[WheelweldError]:
        """A part with no tag is not judged: the join knows whether it is for a snapshot."""
        if not self.tags and (self.snapshot or not self.complete):
            return []
        released = {name: version for name, version in versions.items() if name in self.released}
        faults = list(revision.version_faults(self.project, released, self.tags))
        return faults + list(revision.checkout_faults(self.project, self.commit, self.tags))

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
