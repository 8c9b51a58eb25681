"""What a checkout tells uv: its workspace, its settings and sources, and where its lock is."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from glob import glob
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelweld.config.settings import key_error, read_pyproject

Table = Mapping[str, Any]

LOCK_FILE = "uv.lock"
# These are about the project itself, its own environment or the user's own uv.
_NOT_FOR_THE_RESOLVER = {
    *("workspace", "package", "managed", "sources", "conflicts", "build-backend", "cache-keys"),
    *("environments", "required-environments", "default-groups", "dependency-groups"),
    *("dev-dependencies", "required-version", "cache-dir", "link-mode", "compile-bytecode", "pip"),
    *("reinstall", "reinstall-package", "upgrade", "upgrade-package"),
    "resolution",  # it holds through the lock; "lowest" would also pick the first pytest ever made
}


def uv_table(pyproject: Table) -> Table:
    table = pyproject.get("tool", {}).get("uv", {})
    return table if isinstance(table, dict) else {}


def workspace_members(root: Path) -> dict[Path, Table]:
    """Each with its pyproject.toml. Empty unless `root` is the top of a workspace."""
    file = root / "pyproject.toml"
    top = read_pyproject(file)
    if not isinstance(workspace := uv_table(top).get("workspace"), dict):
        return {}

    def patterns(key: str) -> list[str]:
        given = workspace.get(key, [])
        if not isinstance(given, list) or not all(isinstance(one, str) for one in given):
            raise key_error(file, key, f"'{key}' in [tool.uv.workspace] must be a list of strings")
        return [os.path.normpath(pattern) for pattern in given]

    members: dict[Path, Table] = {root: top} if "project" in top else {}
    for pattern in patterns("members"):
        for name in sorted(glob(pattern, root_dir=root, recursive=True)):
            if not any(fnmatchcase(name, excluded) for excluded in patterns("exclude")):
                folder = (root / name).resolve()
                pyproject = read_pyproject(folder / "pyproject.toml")
                if "project" in pyproject and uv_table(pyproject).get("managed") is not False:
                    members[folder] = pyproject
    return members


def workspace_packages(root: Path) -> list[Path]:
    """The members that uv installs. The others only list dependencies."""
    members = workspace_members(root)

    def is_installed(folder: Path, pyproject: Table) -> bool:
        if (stated := uv_table(pyproject).get("package")) is not None:
            return bool(stated)
        if "build-system" in pyproject or (folder / "setup.py").is_file():
            return True
        return any(_name(pyproject) in _required_names(other) for other in members.values())

    return sorted(folder for folder, table in members.items() if is_installed(folder, table))


class UvProjects:
    """Those of one repository. `top` is its folder, which may be a project and no workspace."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._members_of = cache(workspace_members)
        self._pyproject_in = cache(lambda folder: read_pyproject(folder / "pyproject.toml"))

    def of(self, package: Path, pyproject: Table) -> "UvProject | None":
        for folder in (package, *package.parents):
            may_be_a_workspace = folder != package or "workspace" in uv_table(pyproject)
            if may_be_a_workspace and package in (members := self._members_of(folder)):
                others = {path: members[path] for path in members if path not in (folder, package)}
                own = {folder: self._pyproject_in(folder), package: pyproject}
                return UvProject(folder, others | own, is_workspace=True)
            if (folder / ".git").exists():
                break
        candidates = [UvProject(package, {package: pyproject})]
        if package != self._top:
            both = {self._top: self._pyproject_in(self._top), package: pyproject}
            candidates.append(UvProject(self._top, both))
        locked = (project for project in candidates if project.lock_file.is_file())
        configured = (project for project in candidates if project.is_configured)
        return next(locked, None) or next(configured, None)


@dataclass(frozen=True)
class UvProject:
    """As it holds for one package. `root` has the settings and the lock."""

    root: Path
    pyprojects: Mapping[Path, Table]  # by folder; each overrules those before it
    is_workspace: bool = False

    @property
    def lock_file(self) -> Path:
        return self.root / LOCK_FILE

    @property
    def files(self) -> list[Path]:
        """Those that it is read from, or would be if they were there."""
        pyprojects = (folder / "pyproject.toml" for folder in self.pyprojects)
        return [self.lock_file, self.root / "uv.toml", *pyprojects]

    @property
    def is_configured(self) -> bool:
        """`wheelweld init` gives every package cache-keys."""
        return bool(self.settings or uv_table(self.pyprojects[self.root]).keys() - {"cache-keys"})

    @cached_property
    def settings(self) -> Table:
        """Those that steer the resolver, with absolute paths. A uv.toml replaces [tool.uv]."""
        table = dict(uv_table(self.pyprojects[self.root]))
        if (file := self.root / "uv.toml").is_file():
            # These describe the project, and a uv.toml cannot hold them.
            table = {key: table[key] for key in table if key.endswith("-dependencies")}
            table |= read_pyproject(file)
        for key in table.keys() & {"find-links", "extra-index-url", "index-url"}:
            table[key] = _located(table[key], self.root)
        if "index" in table:
            table["index"] = _indexes(table, self.root)
        return {key: value for key, value in table.items() if key not in _NOT_FOR_THE_RESOLVER}

    @cached_property
    def named_indexes(self) -> dict[str, Table]:
        """Those that a source can name."""
        return {
            index["name"]: index
            for folder, pyproject in self.pyprojects.items()
            for index in _indexes(uv_table(pyproject), folder)
            if "name" in index
        }

    @cached_property
    def sources(self) -> dict[str, list[Table]]:
        """By name, with absolute paths. A member of a workspace is given by its path."""
        declared: dict[str, tuple[Path, list[Table]]] = {}
        for folder, pyproject in self.pyprojects.items():
            table = uv_table(pyproject).get("sources", {})
            if not isinstance(table, dict):
                raise key_error(folder / "pyproject.toml", "sources", "sources must be a table")
            for key, entry in table.items():
                declared[canonicalize_name(key)] = folder, _tables(entry, folder, key)
        return {
            name: [self._with_path(name, source, folder) for source in sources]
            for name, (folder, sources) in declared.items()
        }

    @cached_property
    def required_names(self) -> set[str]:
        """A source counts only for a name that the project itself requires."""
        return {name for table in self.pyprojects.values() for name in _required_names(table)}

    @cached_property
    def members(self) -> dict[str, tuple[Path, Table]]:
        """The folder and pyproject.toml of each by its name, whether uv installs it or not."""
        named = self.pyprojects.items()
        return {name: (folder, table) for folder, table in named if (name := _name(table))}

    @cached_property
    def git_requirements(self) -> list[Requirement]:
        """Those that name their repository themselves, with no source."""
        listed = (one for table in self.pyprojects.values() for one in _requirements(table))
        return [one for one in listed if one.url and one.url.startswith("git+")]

    def _with_path(self, name: str, source: Table, folder: Path) -> Table:
        plain = {key: source[key] for key in source if key not in ("editable", "workspace")}
        if workspace := source.get("workspace"):
            root = self.root if workspace is True else (folder / str(workspace)).resolve()
            members = self.pyprojects if root == self.root else workspace_members(root)
            if not (path := next((path for path in members if _name(members[path]) == name), None)):
                cause = f"{name} is no member of the workspace {root}"
                raise key_error(folder / "pyproject.toml", name, cause)
            return plain | {"path": str(path)}
        if "path" in source and "git" not in source:
            return plain | {"path": _located(source["path"], folder)}
        return plain


def direct_url(source: Table) -> str | None:
    """What follows `NAME @` in a requirement of this source. None for an index."""
    if "git" in source:
        references = (f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source)
        url = f"git+{source['git'].removeprefix('git+')}{next(references, '')}"
    elif "path" in source:
        url = Path(source["path"]).as_uri()
    elif not (url := source.get("url", "")):
        return None
    return f"{url}#subdirectory={source['subdirectory']}" if "subdirectory" in source else url


def git_source(url: str) -> Table:
    """The reverse of `direct_url`, for a repository."""
    parts = urlsplit(url)
    path, _, rev = parts.path.partition("@")
    source = {"git": f"{parts.scheme}://{parts.netloc}{path}", **dict(parse_qsl(parts.fragment))}
    return source | {"rev": rev} if rev else source


def is_virtual(source: Table) -> bool:
    """Whether uv installs only the dependencies of this source."""
    if "git" in source or "path" not in source:
        return False
    if not (file := Path(source["path"], "pyproject.toml")).is_file():
        return False
    own = uv_table(read_pyproject(file))
    return source.get("package", own.get("package")) is False


def static_metadata(pyproject: Table) -> Table:
    """As an entry of uv's `dependency-metadata`."""
    project = pyproject["project"]
    extras, lines = project.get("optional-dependencies", {}), [*project.get("dependencies", [])]
    for extra, listed in extras.items():
        for requirement in map(Requirement, listed):
            own = f"({requirement.marker}) and " if requirement.marker else ""
            requirement.marker = Marker(f"{own}extra == '{extra}'")
            lines.append(str(requirement))
    identity = {"name": project["name"], "version": project.get("version", "0")}
    return identity | {"requires-dist": lines, "provides-extras": [*extras]}


def _indexes(table: Table, folder: Path) -> list[Table]:
    indexes = _tables(table.get("index", []), folder, "index")
    return [{**index, "url": _located(index.get("url", ""), folder)} for index in indexes]


def _tables(value: Any, folder: Path, key: str) -> list[Table]:
    tables = value if isinstance(value, list) else [value]
    if not all(isinstance(table, dict) for table in tables):
        raise key_error(folder / "pyproject.toml", key, f"uv wants a table for '{key}'")
    return tables


def _located(location: Any, folder: Path) -> Any:
    if isinstance(location, list):
        return [_located(one, folder) for one in location]
    return location if "://" in str(location) else os.path.normpath(folder / str(location))


def _name(pyproject: Table) -> str:
    return canonicalize_name(str(pyproject.get("project", {}).get("name", "")))


def _required_names(pyproject: Table) -> set[str]:
    names: set[str] = {canonicalize_name(one.name) for one in _requirements(pyproject)}
    return names - {_name(pyproject)}


def _requirements(pyproject: Table) -> Iterator[Requirement]:
    """To build, to run, in an extra or in a group. What is malformed is reported elsewhere."""
    project = pyproject.get("project", {})
    pending = [
        pyproject.get("build-system", {}).get("requires"),
        project.get("dependencies"),
        project.get("optional-dependencies"),
        pyproject.get("dependency-groups"),
        *(value for key, value in uv_table(pyproject).items() if key.endswith("-dependencies")),
    ]
    for value in pending:
        if isinstance(value, str):
            with suppress(InvalidRequirement):
                yield Requirement(value)
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, dict) and "include-group" not in value:
            pending += value.values()
