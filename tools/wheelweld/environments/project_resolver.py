"""Installing as a uv project would: from its sources and indexes, at its locked versions.

uv cannot be pointed at the project itself, whose constraints and sources may be for the other CUDA
major. It gets a stand-in project with the same settings, less those on what a variant sets. The
locked versions are preferences, as for `uv lock`: one gives way only if it cannot be installed.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from merge_wheels import Variant
from wheelweld import secrets
from wheelweld.config.project import Package, load_package
from wheelweld.config.requirements import selected_for_tests
from wheelweld.config.uv_project import (
    Table,
    UvProject,
    direct_url,
    git_source,
    is_virtual,
    static_metadata,
)
from wheelweld.environments.index_settings import files_at, pip_settings
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.uv import UnresolvableError, run_uv
from wheelweld.environments.uv_lock import PIN, UvLock, repository_of
from wheelweld.environments.virtual import Environment
from wheelweld.errors import WheelweldError
from wheelweld.files import sha256, write_text
from wheelweld.wheels import read_metadata

# So is torch, for a package that links it.
SET_BY_VARIANT = ("cuda-bindings", "cuda-python", "cuda-toolkit")
_EXTRAS = re.compile(r"^([\w.-]+)\[.*?\]", re.MULTILINE)
_FROM_GIT = re.compile(r"^[\w.-]+(?:\[.*?\])? @ git\+\S+", re.MULTILINE)
_LIMITS = ("constraint-dependencies", "override-dependencies", "exclude-dependencies")
_ANY_DATE = "3000-01-01T00:00:00Z"


@dataclass(frozen=True)
class ProjectResolver:
    """For one variant of `packages`. Where none is in a uv project, it only passes installs on."""

    packages: Sequence[Package] = ()
    variant: Variant | None = None

    def __bool__(self) -> bool:
        return bool(self._projects)

    @cached_property
    def fingerprint(self) -> list[object]:
        """For a cache key."""
        return [
            [
                project.settings,
                project.sources,
                project.named_indexes,
                project.lock_file.is_file() and sha256(project.lock_file),
                [*files_at(_flat_indexes(project))],
                # No environment records these, as they are not installed.
                [
                    sha256(Path(source["path"], "pyproject.toml"))
                    for name in _virtual(project.sources)
                    for source in project.sources[name]
                ],
            ]
            for project in self._projects
        ]

    def install(
        self,
        environment: Environment,
        requirements: Iterable[str],
        *options: str,
        wheels: Sequence[Path] = (),
        sets_torch: bool = False,
        purpose: str,
        for_build: bool = False,
    ) -> None:
        """As `Environment.install`. `wheels` are ours, which the other arguments pin by file."""
        requirements = list(requirements)
        if not self:
            environment.install(requirements, *options, purpose=purpose, for_build=for_build)
            return
        by_name: dict[str, Path] = {canonicalize_name(w.name.partition("-")[0]): w for w in wheels}
        overruled = {*SET_BY_VARIANT, *by_name, *(["torch"] if sets_torch else [])}
        settings = self._settings_less(overruled, for_build=for_build)
        available = self._sources_less(overruled, settings, environment.python_version)
        required = _required_names(requirements, by_name, environment.python_version)
        declared = {name for project in self._projects for name in project.required_names}
        preferred = "".join(f"{pin[0]}\n" for lock in self._locks for pin in lock.pins)
        limits = [option for option in options if option.startswith(("--constraint=", "--overr"))]
        with scratch_folder() as folder:
            pyproject, pins = folder / "pyproject.toml", folder / "pins.txt"
            # uv applies a source only to a direct requirement, so one that turns up is made that.
            while True:
                sources = {name: s for name, s in available.items() if name in required}
                of_project = self._write_stand_in(folder, settings, sources)
                write_text(pins, preferred)
                unused = declared & available.keys() - required
                try:
                    resolved = run_uv(
                        *("pip", "compile", "-", str(pyproject), *of_project, *limits),
                        *(f"--python={environment.python}", f"--output-file={pins}"),
                        *("--no-annotate", "--no-header", "--no-strip-extras"),
                        stdin="".join(f"{line}\n" for line in requirements),
                        purpose=purpose,
                        for_build=for_build,
                    )
                except UnresolvableError as error:  # as when only its source has it
                    if not (more := unused & set(re.findall(r"[a-z0-9-]+", str(error)))):
                        raise
                else:
                    overrides = settings.get("override-dependencies", [])
                    locked = [] if for_build else [*self._at_locked_commits(resolved, overrides)]
                    settings["override-dependencies"] = [*overrides, *locked]
                    resolved = _EXTRAS.sub(r"\1", resolved)
                    more = unused & {pin[1] for pin in PIN.finditer(resolved)}
                    if not (more or locked):
                        break
                required |= more
            write_text(pins, "".join(f"{pin[0]}\n" for pin in PIN.finditer(resolved)))
            of_project += _leaving_out(_virtual(sources), resolved, folder)
            # uv takes a folder for unchanged unless its pyproject.toml is newer.
            local = (name for name in sources if any("path" in one for one in sources[name]))
            environment.install(
                requirements,
                *options,
                *of_project,
                f"--requirements={pyproject}",
                f"--constraint={pins.as_uri()}",
                *(f"--reinstall-package={name}" for name in local),
                purpose=purpose,
                for_build=for_build,
            )

    @contextmanager
    def options_to_find(self, name: str) -> Iterator[list[str]]:
        """For a search of all the indexes, and first those that the sources of `name` name."""
        if not self:
            yield []
            return
        named = (self._named_indexes.get(s.get("index", "")) for s in self._sources.get(name, ()))
        first = [{**index, "explicit": False} for index in named if index]
        settings = self._settings_less({*SET_BY_VARIANT, name}, for_build=False)
        settings["index"] = [*first, *settings.get("index", [])]
        with scratch_folder() as folder:
            options = self._write_stand_in(folder, settings, {})
            yield [option for option in options if not option.startswith("--index-strategy")]

    def with_direct_url(self, requirement: Requirement) -> Requirement:
        """As `NAME @ URL`, if its source on this machine is a path, a repository or a URL."""
        for source in self._sources.get(canonicalize_name(requirement.name), ()):
            applies = "marker" not in source or Marker(source["marker"]).evaluate()
            if applies and (url := direct_url(source)):
                requirement = copy(requirement)
                requirement.url, requirement.specifier = url, SpecifierSet()
        return requirement

    def locked_versions(self, name: str) -> list[str]:
        return [pin[2] for lock in self._locks for pin in lock.pins if pin[1] == name]

    @cached_property
    def _projects(self) -> list[UvProject]:
        return [package.uv for package in self.packages if package.uv]

    @cached_property
    def _locks(self) -> list[UvLock]:
        by_file = {package.uv.lock_file: package for package in self.packages if package.uv}
        locked = filter(Path.is_file, by_file)
        return [UvLock(file, by_file[file].name, self._is_selected) for file in locked]

    @cached_property
    def _named_indexes(self) -> dict[str, Table]:
        return {name: one for p in self._projects for name, one in p.named_indexes.items()}

    @cached_property
    def _sources(self) -> dict[str, list[Table]]:
        """Those that hold under this variant, with each repository at its locked commit."""
        chosen: dict[str, list[Table]] = {}
        for project in self._projects:
            for name, sources in project.sources.items():
                tags = [source.get("extra") or source.get("group") for source in sources]
                tag = next((tag for tag in reversed(tags) if tag and self._is_selected(tag)), None)
                fitting = [s for s, own in zip(sources, tags, strict=True) if own == tag]
                if fitting := list(filter(self._serves_variant, fitting)):
                    chosen[name] = [self._unconditional(name, source) for source in fitting]
        return chosen

    def _serves_variant(self, source: Table) -> bool:
        """Under a major that it does not serve, a package comes from the index."""
        if not (self.variant and "path" in source and os.path.isdir(source["path"])):
            return True
        return load_package(Path(source["path"])).serves(self.variant)

    def _unconditional(self, name: str, source: Table) -> Table:
        source = {key: value for key, value in source.items() if key not in ("extra", "group")}
        for lock in self._locks if "git" in source else ():
            source = lock.with_commit(name, source)
        return source

    def _is_selected(self, extra_or_group: str) -> bool:
        """`cu128` counts as an extra of CUDA 12."""
        if not self.variant:
            return False
        name = canonicalize_name(extra_or_group)
        if of_variant := Variant.parse(name):
            return of_variant.major == self.variant.major
        return name == "dev" or name in self._selected_for_tests

    @cached_property
    def _selected_for_tests(self) -> set[str]:
        variant = self.variant
        return {name for p in self.packages if variant for name in selected_for_tests(p, variant)}

    def _at_locked_commits(self, resolved: str, overrides: Iterable[object]) -> Iterator[str]:
        """More overrides, for the requirements of the form `NAME @ git+URL`.

        One replaces every requirement on its name. So it is made from what was `resolved`
        without it, which shows whether the repository is wanted, and with which extras.
        """
        taken = {*map(_name, overrides), *self._sources}
        written = [one for project in self._projects for one in project.git_requirements]
        for found in map(Requirement, _FROM_GIT.findall(resolved)):
            if found.name in taken:
                continue
            repository = repository_of(git_source(str(found.url))["git"])
            urls = (str(one.url) for one in written if canonicalize_name(one.name) == found.name)
            for source in map(git_source, urls):
                locked = self._unconditional(found.name, source)
                if locked != source and repository_of(source["git"]) == repository:
                    found.url = direct_url(locked)
                    yield str(found)
                    break

    def _sources_less(self, overruled: Collection[str], settings: Table, python: str) -> Table:
        """An override whose marker never holds takes a dependency out too, whatever its source."""
        overrides = [line for line in settings.get("override-dependencies", []) if _name(line)]
        taken_out = {*map(_name, overrides)} - _required_names(overrides, {}, python)
        return {
            name: s for name, s in self._sources.items() if name not in {*overruled, *taken_out}
        }

    def _settings_less(self, overruled: Collection[str], *, for_build: bool) -> dict[str, Any]:
        """The projects' settings, less what they say of the `overruled` names."""
        settings = _joined(project.settings for project in self._projects)
        if for_build:  # as in uv's own builds
            settings = {key: value for key, value in settings.items() if key not in _LIMITS}
            settings["constraint-dependencies"] = settings.get("build-constraint-dependencies", [])
        for key in settings.keys() & _LIMITS:
            settings[key] = [line for line in settings[key] if _name(line) not in overruled]
        if "exclude-newer" in settings:
            exempt = dict.fromkeys((*SET_BY_VARIANT, "cuda-pathfinder"), _ANY_DATE)
            settings["exclude-newer-package"] = settings.get("exclude-newer-package", {}) | exempt
        return settings

    def _write_stand_in(self, folder: Path, settings: Table, sources: Table) -> list[str]:
        """Returns the options with which uv follows it."""
        import tomlkit  # slow to import

        # An override would take the place of a requirement together with its source.
        # It can name a path, a repository or a URL itself, but not an index.
        overrides = [
            str(self.with_direct_url(Requirement(line))) if _name(line) in sources else line
            for line in settings.get("override-dependencies", [])
        ]
        overriding = [o for o in overrides if _name(o) in sources and not Requirement(o).url]
        for_sources = ({**index, "explicit": True} for index in self._named_indexes.values())
        indexes: dict[str, Table] = {}
        for index in (*settings.get("index", []), *for_sources):
            indexes.setdefault(index.get("name") or index["url"], index)
            secrets.remember({"index-url": index["url"]})
        # Left to read a virtual member, uv would take its siblings from the checkout.
        members = {name: one for p in self._projects for name, (_, one) in p.members.items()}
        described = [static_metadata(members[one]) for one in _virtual(sources) if one in members]
        uv = {
            **settings,
            "override-dependencies": [line for line in overrides if line not in overriding],
            "dependency-metadata": [*settings.get("dependency-metadata", []), *described],
            "index": [*indexes.values()],
            "sources": sources,
            "workspace": {"members": []},
        }
        project = {"name": "stand-in", "version": "0", "dependencies": [*sources, *overriding]}
        document = {"project": project, "tool": {"uv": uv}}
        write_text(folder / "pyproject.toml", tomlkit.dumps(document))
        return [f"--project={folder}", *_outranking_pip(settings)]


def _outranking_pip(settings: Table) -> Iterator[str]:
    """pip's settings reach uv as variables, which would overrule the project's indexes."""
    indexes = [index for index in settings.get("index", []) if not index.get("explicit")]
    if indexes and "UV_INDEX_STRATEGY" not in os.environ:
        yield f"--index-strategy={settings.get('index-strategy', 'first-index')}"
    default = next((index for index in indexes if index.get("default")), None)
    is_the_users = not os.environ.keys().isdisjoint(("UV_DEFAULT_INDEX", "UV_INDEX_URL"))
    if default and not is_the_users and "index-url" in pip_settings():
        yield f"--default-index={'='.join(filter(None, [default.get('name'), default['url']]))}"


def _virtual(sources: Table) -> list[str]:
    return [name for name in sources if all(map(is_virtual, sources[name]))]


def _leaving_out(virtual: Sequence[str], resolved: str, folder: Path) -> list[str]:
    """Options for `uv pip`, which would build these. It would also leave out what they require."""
    if not virtual:
        return []
    left_out, the_rest = folder / "virtual.txt", folder / "resolved.txt"
    write_text(left_out, "".join(f"{name}; os_name == 'none'\n" for name in virtual))
    write_text(the_rest, resolved)
    return [f"--overrides={left_out.as_uri()}", f"--requirements={the_rest}"]


def _joined(tables: Iterable[Table]) -> dict[str, Any]:
    """The settings of several projects, whose packages share an environment."""
    joined: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            if isinstance(value, list):
                known = joined.setdefault(key, [])
                known += [item for item in value if item not in known]
            else:
                joined.setdefault(key, value)
    return joined


def _flat_indexes(project: UvProject) -> list[str]:
    indexes = (*project.settings.get("index", []), *project.named_indexes.values())
    flat = (index["url"] for index in indexes if index.get("format") == "flat")
    return [*project.settings.get("find-links", []), *flat]


def _name(line: object) -> str:
    """Empty for one of the tables that uv takes in place of a requirement."""
    try:
        return canonicalize_name(Requirement(line).name) if isinstance(line, str) else ""
    except InvalidRequirement as error:
        raise WheelweldError(f"bad requirement in [tool.uv]: {error}") from error


def _required_names(lines: Iterable[str], wheels: Mapping[str, Path], python: str) -> set[str]:
    """Those that `lines` require on this machine, directly or through `wheels`."""
    version = python.removesuffix("t")
    markers = {"python_version": version, "python_full_version": f"{version}.0"}
    pending, names = [(line, "") for line in lines], set[str]()
    for line, extra in pending:
        requirement = Requirement(line)
        if requirement.marker and not requirement.marker.evaluate(markers | {"extra": extra}):
            continue
        name = canonicalize_name(requirement.name)
        if not requirement.url:
            names.add(name)
        if wheel := wheels.get(name):
            own = read_metadata(wheel).get_all("Requires-Dist", [])
            needs = ((need, one) for need in own for one in ("", *requirement.extras))
            pending += [need for need in needs if need not in pending]
    return names
