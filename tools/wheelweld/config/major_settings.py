"""`[tool.wheelweld.cu12]` and its like: what one major's builds get and the others do not."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from wheelweld.errors import WheelweldError, suggest

MAJOR_TABLE = re.compile(r"cu([1-9]\d)", re.ASCII)
_KEYS = ("build-requires", "config-settings", "environment")
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)

ErrorAt = Callable[[str, str, str], WheelweldError]
"""Makes an error from a key, a cause and a fix."""


@dataclass(frozen=True)
class MajorSettings:
    build_requires: tuple[str, ...] = ()
    config_settings: Mapping[str, str | list[str]] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)


def read_major_settings(name: str, table: object, error: ErrorAt) -> MajorSettings:
    where = f"[tool.wheelweld.{name}]"
    if not isinstance(table, dict):
        raise error(name, f"'{name}' in [tool.wheelweld] must be a table", "")
    for key, value in table.items():
        if key not in _KEYS:
            raise error(key, f"unknown key '{key}' in {where}", suggest(key, _KEYS))
        kind, noun = (list, "list") if key == "build-requires" else (dict, "table")
        if not isinstance(value, kind):
            raise error(key, f"'{key}' in {where} must be a {noun}", "")

    requirements = tuple(table.get("build-requires", ()))
    for line in requirements:
        try:
            Requirement(line)
        except (InvalidRequirement, TypeError):
            raise error("build-requires", f"{line!r} in {where} is no requirement", "") from None

    def text(key: str, value: object) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, str | int) and "\0" not in str(value):
            return str(value)
        raise error(key, f"'{key}' in {where} must be a string", "put its value in quotes")

    config_settings = {
        key: [text(key, item) for item in value] if isinstance(value, list) else text(key, value)
        for key, value in _flattened(table.get("config-settings", {}))
    }
    environment = {key: text(key, value) for key, value in table.get("environment", {}).items()}
    for key in environment:
        if not _VARIABLE.fullmatch(key):
            raise error(key, f"'{key}' in {where} is not the name of a variable", "")
    return MajorSettings(requirements, config_settings, environment)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `cmake.define.X = 1` as three tables, where a back end expects one key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
