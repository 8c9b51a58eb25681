"""Where a package's tests are: `test-paths`, or else pytest's `testpaths`, or else `tests/`."""

import configparser
import os
import shlex
from collections.abc import Mapping
from glob import glob
from itertools import takewhile
from pathlib import Path
from typing import Any

from wheelweld.config.project import Package, can_be_built
from wheelweld.config.settings import key_error, read_pyproject
from wheelweld.config.text import read_text
from wheelweld.errors import WheelweldError

# In pytest's order. These are its own, and count even if they are empty.
_OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")


def tested_paths(package: Package) -> list[Path]:
    """What pytest is given, if the command names no tests."""
    if (names := package.settings.test_paths) is None:
        return _testpaths_in(package.path) or [*filter(Path.exists, [package.path / "tests"])]
    return [package.path / name for name in names]


def _testpaths_in(package: Path) -> list[Path]:
    """pytest takes the nearest file with settings, which may be those of a whole monorepo."""
    folders = (package, *package.parents)
    for file in (folder / name for folder in folders for name in _OWN_FILES + _SHARED_FILES):
        if file.is_file() and (settings := _settings_in(file)) is not None:
            matches = (
                Path(os.path.normpath(file.parent / name))
                for pattern in _testpaths_of(settings, file)
                for name in sorted(glob(pattern, root_dir=file.parent, recursive=True))
            )
            return [path for path in dict.fromkeys(matches) if _lies_in(package, path)]
    return []


def _lies_in(package: Path, path: Path) -> bool:
    """And not in another package below it."""
    below = takewhile(lambda folder: folder != package, (path, *path.parents))
    return path.is_relative_to(package) and not any(map(can_be_built, below))


def _settings_in(file: Path) -> Mapping[str, Any] | None:
    """None if pytest passes over the file."""
    if_absent: Mapping[str, Any] | None = {} if file.name in _OWN_FILES else None
    if file.suffix == ".toml":
        tables = read_pyproject(file)
        table = (tables if file.name in _OWN_FILES else tables.get("tool", {})).get("pytest")
        if table and not isinstance(table, dict):
            raise key_error(file, "pytest", "'pytest' must be a table")
        return dict(table.get("ini_options", table)) if table else if_absent
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    try:
        parser.read_string(read_text(file), file.name)
    except configparser.Error as error:
        raise WheelweldError(f"not a valid INI file: {error}", file=file) from error
    section = "tool:pytest" if file.suffix == ".cfg" else "pytest"
    return parser[section] if parser.has_section(section) else if_absent


def _testpaths_of(settings: Mapping[str, Any], file: Path) -> list[str]:
    value = settings.get("testpaths") or []
    try:
        return shlex.split(value) if isinstance(value, str) else [*map(os.fspath, value)]
    except (ValueError, TypeError) as error:
        raise key_error(file, "testpaths", f"testpaths is no list of paths: {error}") from error
