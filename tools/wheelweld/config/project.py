"""A repository's packages, in the order in which they build."""

import codecs
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from glob import glob
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from merge_wheels import Variant
from merge_wheels._formats.names import split_project
from wheelweld.config.settings import (
    Settings,
    key_error,
    read_pyproject,
    read_settings,
    refuse_package_settings,
)
from wheelweld.config.uv_project import UvProject, UvProjects, uv_table, workspace_packages
from wheelweld.config.versions import VERSIONS_FILE, Cuda, Versions, admits_python, load_versions
from wheelweld.errors import UsageError, WheelweldError, suggest


@dataclass(frozen=True)
class Package:
    """One PEP 517 project. Names are normalised, as in `weldgpu-core`."""

    name: str
    path: Path
    pyproject: Mapping[str, Any] = field(compare=False, repr=False)
    settings: Settings = field(compare=False, repr=False)
    siblings: tuple[str, ...] = ()  # those that it needs to build or to run
    # The monorepo's own pyproject.toml, for the settings that its packages share.
    top: "Package | None" = field(default=None, compare=False, repr=False)
    uv: UvProject | None = field(default=None, compare=False, repr=False)

    @property
    def pyproject_file(self) -> Path:
        return self.path / "pyproject.toml"

    def is_named(self, project: str) -> bool:
        """Also `NAME-cu12`, if `wheel-name` says that its backend gives the builds such names."""
        name = canonicalize_name(project)
        if name == self.name or not self.settings.wheel_name:
            return name == self.name
        written = canonicalize_name(str(self.pyproject.get("project", {}).get("name", "")))
        base, labels = split_project(name)
        return bool(labels) and base in (self.name, written)

    @property
    def has_suffixed_builds(self) -> bool:
        """Without a `[project]` table, `wheel-name` may only say what setup.py does."""
        return bool(self.settings.wheel_name) and "project" in self.pyproject

    def serves(self, variant: Variant) -> bool:
        return self.settings.cuda_majors is None or variant.major in self.settings.cuda_majors

    def majors_among(self, declared: Iterable[Cuda]) -> list[Cuda]:
        served = [cuda for cuda in declared if self.serves(cuda.variant)]
        if self.is_the_bindings and len(served) > 1:
            raise WheelweldError(
                "cuda-bindings has a release for each CUDA major, and cannot be welded",
                fix=f"name this checkout's in [tool.wheelweld]: cuda-majors = [{served[-1].major}]",
                file=self.pyproject_file,
            )
        return served

    def unserved_error(self, declared: Iterable[Cuda]) -> WheelweldError:
        majors = " or ".join(str(cuda.major) for cuda in declared)
        cause = f"{self.name} does not serve CUDA {majors}"
        return key_error(self.pyproject_file, "cuda-majors", cause)

    @property
    def is_the_bindings(self) -> bool:
        """The package that merged wheels choose by, as in cuda-python's own repository."""
        return self.name == "cuda-bindings"

    @property
    def build_requires(self) -> frozenset[str]:
        """The names of those that every build of it has."""
        listed = _names_in(self.settings.of_every_variant.build_requires)
        return self._required_names("build-system", "requires") | listed

    @property
    def build_requires_of_any_major(self) -> frozenset[str]:
        tables = self.settings.of_variant.values()
        return self.build_requires.union(*(_names_in(own.build_requires) for own in tables))

    @property
    def run_requires(self) -> frozenset[str]:
        return self._required_names("project", "dependencies")

    @property
    def requires_python(self) -> SpecifierSet:
        try:
            return SpecifierSet(self.pyproject.get("project", {}).get("requires-python", ""))
        except (InvalidSpecifier, TypeError, AttributeError) as error:
            cause = "requires-python is not a range of versions"
            raise key_error(self.pyproject_file, "requires-python", cause) from error

    @property
    def backend_path(self) -> list[str]:
        return self._strings("build-system", "backend-path")

    def _strings(self, table: str, key: str) -> list[str]:
        values = self.pyproject.get(table, {}).get(key, [])
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            raise key_error(self.pyproject_file, key, f"{table}.{key} must be a list of strings")
        return values

    def _required_names(self, table: str, key: str) -> frozenset[str]:
        lines = self._strings(table, key)
        try:
            return _names_in(lines) - {self.name}
        except InvalidRequirement as error:
            cause = f"bad requirement in {table}.{key}: {error}"
            raise key_error(self.pyproject_file, key, cause) from error


def _names_in(requirements: Iterable[str]) -> frozenset[str]:
    return frozenset(canonicalize_name(Requirement(line).name) for line in requirements)


def packages_named(names: Iterable[str], packages: Collection[Package]) -> set[Package]:
    """Those of `packages` that requirements of these names ask for."""
    by_name = {package.name: package for package in packages}
    found: set[Package] = set()
    for name in map(canonicalize_name, names):
        if name in by_name:  # a package that is itself called NAME-cu12 comes first
            found.add(by_name[name])
        else:
            found.update(package for package in packages if package.is_named(name))
    return found


@dataclass(frozen=True)
class Project:
    root: Path
    versions: Versions
    packages: tuple[Package, ...]  # each after the siblings that it needs
    left_out: tuple[Package, ...] = ()  # the repository's other packages: see `only`

    def package(self, name: str) -> Package:
        """The package with this distribution name or folder name."""
        names = {package.path.name: package for package in self.packages}
        names |= {package.name: package for package in self.packages}
        if found := names.get(name) or names.get(canonicalize_name(name)):
            return found
        fix = suggest(name, names) if names else "give the folder that holds a pyproject.toml"
        raise UsageError(f"'{name}' is neither a package of {self.root} nor a folder", fix=fix)

    def with_siblings(self, packages: Iterable[Package]) -> tuple[Package, ...]:
        """`packages` and every sibling that they need, in build order."""
        needed = {package.name for package in packages}
        for package in reversed(self.packages):
            if package.name in needed:
                needed.update(package.siblings)
        return tuple(package for package in self.packages if package.name in needed)

    def siblings_of(self, package: Package) -> tuple[Package, ...]:
        """The siblings that `package` needs, directly or not, in build order."""
        return tuple(other for other in self.with_siblings([package]) if other != package)

    def with_wheel_name(self, package: Package, name: str) -> "Project":
        named = replace(package, settings=replace(package.settings, wheel_name=name))
        return replace(self, packages=tuple(named if p == package else p for p in self.packages))

    def only(self, names: Collection[str]) -> "Project":
        """The project as if its other packages were on the index, and not here."""
        named = (package for package in self.packages if package.name in names)
        others = (package for package in self.packages if package.name not in names)
        return replace(self, packages=_in_build_order(named), left_out=(*self.left_out, *others))


def find_project(start: Path) -> Project:
    """The project that the folder `start` is in. It may have no packages."""
    start = start.resolve()
    root = _find_root(start)
    versions_file = root / VERSIONS_FILE
    versions = load_versions(versions_file) if versions_file.exists() else Versions()
    packages = _in_build_order(_load_packages(root, _package_folders(root)))
    if all(package.path != root for package in packages):
        refuse_package_settings(root / "pyproject.toml")
    if not versions.states_pythons:
        versions = replace(versions, pythons=default_pythons(packages))
    return Project(root, versions, packages)


def default_pythons(packages: Sequence[Package]) -> tuple[str, ...]:
    """The usual ones, less those that no package admits."""
    ranges = [package.requires_python for package in packages]
    admitted = (v for v in Versions.pythons if any(admits_python(r, v) for r in ranges))
    return tuple(admitted) or Versions.pythons


def select_packages(targets: Sequence[str], cwd: Path) -> tuple[Project, tuple[Package, ...]]:
    """The project and packages that `PACKAGE or PATH` arguments name; by default, all."""
    folders = {target: (cwd / target).resolve() for target in targets if _is_path(target, cwd)}
    project = find_project(next(iter(folders.values()), cwd))
    if not targets and not project.packages:
        raise _no_package_error(project.root)
    by_path = {package.path: package for package in project.packages}
    names = [project.package(target).name for target in targets if target not in folders]
    for target, folder in folders.items():
        inside = [p.name for p in project.packages if p.path.is_relative_to(folder)]
        if inside and (folder == project.root or not _is_package(folder)):
            names += inside
        elif can_be_built(folder) or (_is_package(folder) and not _packages_below(folder)):
            (package,) = _load_packages(folder, [folder])
            names.append(by_path.setdefault(folder, package).name)
        elif folder.is_dir():
            raise _no_package_error(folder)
        else:
            raise UsageError(f"'{target}' is no folder with a pyproject.toml or a setup.py")
    project = replace(project, packages=_in_build_order(by_path.values()))
    return project, tuple(p for p in project.packages if p.name in names or not targets)


def load_package(path: Path) -> Package:
    pyproject = read_pyproject(path / "pyproject.toml")
    if pyproject:
        _refuse_what_installers_refuse(path / "pyproject.toml")
    settings = read_settings(pyproject, path / "pyproject.toml")
    name = settings.wheel_name or str(pyproject.get("project", {}).get("name", path.name))
    return Package(canonicalize_name(name), path, pyproject, settings)


def _load_packages(root: Path, folders: Iterable[Path]) -> Iterator[Package]:
    """With what they have from the repository around them."""
    top = Package("the repository", root, read_pyproject(root / "pyproject.toml"), Settings())
    uv_projects = UvProjects(root)
    for package in map(load_package, folders):
        uv = uv_projects.of(package.path, package.pyproject)
        yield replace(package, top=None if package.path == root else top, uv=uv)


def _packages_below(folder: Path) -> list[str]:
    files = (file for depth in ("*", "*/*") for file in folder.glob(f"{depth}/pyproject.toml"))
    return sorted(file.parent.relative_to(folder).as_posix() for file in files)


def _no_package_error(folder: Path) -> WheelweldError:
    """Not every folder with a pyproject.toml is meant to be built, so those are only named."""
    fix = "give the path of one, or list their folders as `packages` in [tool.wheelweld]"
    if not (below := _packages_below(folder)):
        return WheelweldError(f"there is no package in {folder}", fix=fix)
    return WheelweldError(
        f"there is no package in {folder}, and nothing says which of its folders are packages",
        fix=f"give their paths, or list them in {folder / 'pyproject.toml'}, "
        f"as [tool.wheelweld] packages = {json.dumps(below, ensure_ascii=False)}",
    )


def _refuse_what_installers_refuse(file: Path) -> None:
    """wheelweld could read these. pip and the backends cannot, so the package would not build."""
    data = file.read_bytes()
    if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        cause = "starts with a byte-order mark, which pip and the build backends refuse"
        raise WheelweldError(cause, file=file, fix="save it as UTF-8 without a BOM")
    if re.search(rb"\r(?!\n)", data):
        cause = "has lines that end in CR alone, which pip and the build backends refuse"
        raise WheelweldError(cause, file=file, fix="save it with LF or CRLF line ends")


def _is_path(target: str, cwd: Path) -> bool:
    if "/" in target or os.sep in target or target in (".", "..") or _is_package(cwd / target):
        return True
    if not (target and os.path.isdir(cwd / target)):
        return False
    # A package's name is often that of its source folder too.
    packages = find_project(cwd).packages
    return not any(target == p.path.name or canonicalize_name(target) == p.name for p in packages)


def _is_package(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file() or (folder / "setup.py").is_file()


def _find_root(start: Path) -> Path:
    """The nearest folder that is set up as a monorepo, or else the nearest package."""
    nearest_package = None
    for folder in (start, *start.parents):
        if (folder / VERSIONS_FILE).is_file():
            return folder
        members = _member_folders(folder)
        if members and (nearest_package is None or nearest_package in members):
            return folder
        if nearest_package is None and _is_package(folder):
            nearest_package = folder
        if (folder / ".git").exists():
            break
    return nearest_package or start


def _member_folders(root: Path) -> list[Path]:
    file = root / "pyproject.toml"
    pyproject = read_pyproject(file)
    patterns = read_settings(pyproject, file).packages
    if patterns is None:
        if "workspace" in uv_table(pyproject) and (of_workspace := workspace_packages(root)):
            return of_workspace
        return sorted(found.parent.resolve() for found in root.glob("packages/*/pyproject.toml"))
    members: set[Path] = set()
    for pattern in patterns:
        matches = (root / match for match in glob(pattern, root_dir=root, recursive=True))
        if not (folders := {match.resolve() for match in matches if _is_package(match)}):
            raise key_error(file, "packages", f"'{pattern}' matches no package folder")
        members |= folders
    return sorted(members)


def _package_folders(root: Path) -> list[Path]:
    return _member_folders(root) or ([root] if can_be_built(root) else [])


def can_be_built(folder: Path) -> bool:
    """A monorepo's top pyproject.toml often holds nothing but tool settings."""
    tables = read_pyproject(folder / "pyproject.toml").keys()
    return bool(tables & {"project", "build-system"}) or (folder / "setup.py").is_file()


def _in_build_order(packages: Iterable[Package]) -> tuple[Package, ...]:
    by_name: dict[str, Package] = {}
    for package in packages:
        if (first := by_name.setdefault(package.name, package)).path != package.path:
            raise WheelweldError(f"{first.path} and {package.path} are both named {package.name}")
    needs = {}
    for name, package in sorted(by_name.items()):
        required = package.build_requires_of_any_major | package.run_requires
        siblings = packages_named(required, by_name.values()) - {package}
        needs[name] = tuple(sorted(sibling.name for sibling in siblings))
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise WheelweldError(
            f"packages require each other: {' -> '.join(reversed(error.args[1]))}",
            fix="remove one of those requirements, or move it into an extra",
        ) from error
    return tuple(replace(by_name[name], siblings=needs[name]) for name in order)
