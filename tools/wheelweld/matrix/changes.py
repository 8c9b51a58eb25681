"""Which packages a change can have broken."""

import re
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelweld import process
from wheelweld.config.project import Package, Project
from wheelweld.errors import UsageError, WheelweldError
from wheelweld.git import NoRepositoryError, git
from wheelweld.sources.listing import source_files
from wheelweld.sources.outside import outside_files


def changed_files(folder: Path, ref: str) -> list[Path]:
    """What differs from the last commit in common with `ref`, work in progress included."""
    try:
        folder = Path(git(folder, "rev-parse", "--show-toplevel").rstrip("\n")).resolve()
    except NoRepositoryError as error:
        raise WheelweldError(
            f"--changed-since needs a git checkout, and {folder} is none"
        ) from error
    try:
        commit = git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        base = git(folder, "merge-base", commit.strip(), "HEAD").strip()
    except process.CommandError as error:
        raise UsageError(
            f"git knows no commit '{ref}' that shares a history with this checkout",
            fix="check the name; a shallow clone needs `git fetch --unshallow` or `fetch-depth: 0`",
        ) from error
    # Without --no-renames, a file that moved out of a package would not count against it.
    names = git(folder, "diff", "--name-only", "--no-renames", "-z", base, "--")
    names += git(folder, "ls-files", "--others", "--exclude-standard", "-z")
    return [folder / name for name in names.split("\0") if name]


def affected_packages(project: Project, files: Iterable[Path]) -> list[str]:
    """The packages that hold `files`, and their dependants. A file of none affects them all."""
    inputs = {package.name: _inputs(package) for package in project.packages}
    affected: set[str] = set()
    for file in files:
        users = [name for name in inputs if any(map(file.is_relative_to, inputs[name]))]
        in_package = any(file.is_relative_to(package.path) for package in project.packages)
        affected.update(users if in_package else inputs)
    needs = {package.name: _needs(package) for package in project.packages}
    while dependants := {name for name in needs.keys() - affected if needs[name] & affected}:
        affected |= dependants
    return [name for name in inputs if name in affected]


def _needs(package: Package) -> set[str]:
    """Its siblings, and those that only an extra or a dependency group asks for."""
    extras = package.pyproject.get("project", {}).get("optional-dependencies", {})
    groups = package.pyproject.get("dependency-groups", {})
    lines = (line for listed in (*extras.values(), *groups.values()) for line in listed)
    names = (re.match(r"\s*([\w.-]+)", line) for line in lines if isinstance(line, str))
    return {*package.siblings, *(canonicalize_name(name[1]) for name in names if name)}


def _inputs(package: Package) -> list[Path]:
    """Its folder, and what it reaches in others through its build, its settings or links."""
    patterns = (*package.settings.extra_inputs, *(package.settings.test_paths or ()))
    reached = [_before_wildcards(package.path / pattern) for pattern in patterns]
    # An input that git ignores is not there until something generates it.
    reached += outside_files(package, source_files(package.path), missing_ok=True)
    links = (path for path in package.path.rglob("*") if path.is_symlink())
    return [path.resolve() for path in (package.path, *reached, *links)]


def _before_wildcards(pattern: Path) -> Path:
    """The folder that holds every match, deleted ones too."""
    return next(path for path in (pattern, *pattern.parents) if not set("*?[") & set(str(path)))
