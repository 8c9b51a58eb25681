"""Finding the files outside a package's folder that its build reaches for.

Only what is found here, or listed under `extra-inputs`, is in the copy that gets built.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from wheelweld.config.project import Package
from wheelweld.config.settings import key_error
from wheelweld.git import git_root
from wheelweld.sources.listing import SOURCE_SUFFIXES, source_files
from wheelweld.sources.script_paths import paths_in_script
from wheelweld.sources.scripts import BUILD_FILES, build_scripts

# A folder that one of these names, such as a sibling's or the repository's, is not built from.
_NOT_BUILD_TOOLS = {
    *("uv", "pixi", "poetry", "pdm", "rye", "cibuildwheel", "tox", "nox", "wheelweld"),
    *("setuptools_scm", "vcs-versioning", "versioningit", "towncrier", "codespell"),
    *("pytest", "coverage", "ruff", "black", "isort", "pylint", "mypy", "pyright", "ty", "pyrefly"),
}
_CLIMBING = re.compile(r"""(?<![\w.])\.\.(?:/[^\s"'()<>;,:]*)?(?![\w.])""")
_QUOTED_CLIMBING = re.compile(r"""(?<![\w.])\.\./[^"'\n]*(?=["'])""")
_INCLUDED = re.compile(rb"""(?:include|extern\s+from)\s*["'<]+([^"'>\n]+)""")


def outside_files(
    package: Package, own_files: list[Path], *, missing_ok: bool = False
) -> list[Path]:
    found = set(_extra_inputs(package, missing_ok))
    repository = git_root(package.path)
    # Without git, a folder above the package could be anything. Only includes are sought there.
    above: set[Path] = set()
    followed: set[Path] = set()
    scripts = build_scripts(package, own_files)
    pending, scanned = [*{*own_files, *found} - {*scripts}, *scripts], set()
    while pending:
        if (file := pending.pop()) in scanned:
            continue
        scanned.add(file)
        for mention in _mentions(package, file, file in scripts, frozenset(above)):
            path = Path(os.path.normpath(mention))
            if path in package.path.parents and not (
                repository and path.is_relative_to(repository)
            ):
                above.add(path)
            elif not path.is_relative_to(package.path) and path not in followed:
                followed.add(path)
                files = source_files(path) if path.is_dir() else [path] if path.is_file() else []
                found.update(files)
                pending += files
    return sorted(found - set(own_files))


def _extra_inputs(package: Package, missing_ok: bool) -> Iterator[Path]:
    for entry in package.settings.extra_inputs:
        paths = _matches(package.path, entry)
        if not paths and not missing_ok:
            cause = f"extra-inputs names '{entry}', which is no path from {package.path}"
            raise key_error(package.pyproject_file, "extra-inputs", cause)
        for path in paths:
            if path.is_dir():
                # Inside the package it can only be meant to bring back what git ignores.
                yield from source_files(path, use_git=not path.is_relative_to(package.path))
            else:
                yield path


def _matches(folder: Path, pattern: str) -> list[Path]:
    if Path(pattern).anchor:
        return []
    names = {pattern, *glob.glob(pattern, root_dir=folder, recursive=True)}
    paths = (Path(os.path.normpath(folder / name)) for name in names)
    return [path for path in paths if path.exists()]


def _mentions(
    package: Package, file: Path, is_script: bool, above: frozenset[Path]
) -> Iterator[Path]:
    if file.suffix in SOURCE_SUFFIXES:
        for name in map(os.fsdecode, _INCLUDED.findall(file.read_bytes())):
            if not Path(name).anchor:
                bases = (file.parent, package.path) if ".." in name else ()
                yield from (base / name for base in (*bases, *above))
    elif file == package.pyproject_file:
        yield from _named_in_pyproject(package)
    elif is_script and file.suffix == ".py":
        for name in paths_in_script(file, package.path):
            yield package.path / _before_wildcards(name)
    elif BUILD_FILES.fullmatch(file.name):
        text = re.sub(r"(?m)^\s*#.*", "", file.read_text(encoding="utf-8", errors="replace"))
        yield from _climbing(text, file.parent)


def _named_in_pyproject(package: Package) -> Iterator[Path]:
    """Any table may be read by the backend, so each file that one names counts."""
    tables = {name: table for name, table in package.pyproject.items() if name != "tool"}
    for name, table in (*tables.items(), *package.pyproject.get("tool", {}).items()):
        text = "\n".join(f'"{value}"' for value in _strings(table))
        paths = _climbing(text, package.path)
        yield from filter(Path.is_file, paths) if name in _NOT_BUILD_TOOLS else paths


def _climbing(text: str, folder: Path) -> Iterator[Path]:
    for name in _CLIMBING.findall(text) + _QUOTED_CLIMBING.findall(text):
        yield folder / _before_wildcards(name)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        items = [*value, *value.values()] if isinstance(value, Mapping) else value
        for item in items:
            yield from _strings(item)


def _before_wildcards(name: str) -> str:
    fixed = re.split(r"[*?\[{$]", name)[0]
    return name if fixed == name else os.path.dirname(fixed)
