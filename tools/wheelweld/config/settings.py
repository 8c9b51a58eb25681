"""pyproject.toml, and the `[tool.wheelweld]` table in it."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from merge_wheels import Variant
from wheelweld import secrets
from wheelweld.config.text import odd_space_error, read_text, refuse_code_fence, with_plain_spaces
from wheelweld.config.versions import Versions
from wheelweld.errors import WheelweldError, suggest

SYSROOT, CIBUILDWHEEL, MACHINE = "sysroot", "cibuildwheel", "machine"
BUILDERS = (SYSROOT, CIBUILDWHEEL)  # of a Linux release
TOOLCHAINS = (MACHINE, SYSROOT)  # of a local build on Linux

_VARIANT_KEYS = ("build-requires", "config-settings", "environment")
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True)
class VariantSettings:
    """What a build is given: in `[tool.wheelweld]`, or for one major in `[tool.wheelweld.cu12]`."""

    build_requires: tuple[str, ...] = ()
    config_settings: Mapping[str, str | list[str]] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)

    def __or__(self, other: "VariantSettings") -> "VariantSettings":
        """The requirements of both. Where both set a key, `other` wins."""
        return VariantSettings(
            (*self.build_requires, *other.build_requires),
            {**self.config_settings, **other.config_settings},
            {**self.environment, **other.environment},
        )


@dataclass(frozen=True)
class Settings:
    """`None` means that wheelweld works the value out from the sources."""

    packages: tuple[str, ...] | None = None
    toolkit_components: tuple[str, ...] | None = None
    per_major: bool | None = None
    extra_inputs: tuple[str, ...] = ()
    compact: bool = False
    split: bool = False
    sdist: bool = True
    static_cudart: bool = False
    builder: str | None = None
    toolchain: str = MACHINE
    waive: Mapping[str, str] = field(default_factory=dict)
    test_paths: tuple[str, ...] | None = None
    test_setup: str | tuple[str, ...] = ()
    skip_imports: tuple[str, ...] = ()
    cuda_majors: tuple[int, ...] | None = None
    wheel_name: str | None = None
    tag_prefix: str | None = None
    upload_limit_mib: int = 100  # PyPI's, until it grants a project more
    build_backend: str | None = None
    majors: Mapping[str, Any] = field(default_factory=dict)
    of_every_variant: VariantSettings = field(default_factory=VariantSettings)
    of_variant: Mapping[Variant, VariantSettings] = field(default_factory=dict)

    def for_variant(self, variant: Variant | None) -> VariantSettings:
        own = self.of_variant.get(variant.of_major) if variant else None
        return self.of_every_variant | (own or VariantSettings())


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


_Kind = tuple[str, Callable[[Any], bool]]
_STRINGS: _Kind = ("a list of strings", lambda v: isinstance(v, list) and all(map(_is_text, v)))
_FLAG: _Kind = ("true or false", lambda v: isinstance(v, bool))
_KINDS: dict[str, _Kind] = {
    "packages": _STRINGS,
    "toolkit-components": _STRINGS,
    "per-major": _FLAG,
    "extra-inputs": _STRINGS,
    "compact": _FLAG,
    "split": _FLAG,
    "sdist": _FLAG,
    "static-cudart": _FLAG,
    "builder": (f'"{SYSROOT}" or "{CIBUILDWHEEL}"', lambda v: v in BUILDERS),
    "toolchain": (f'"{MACHINE}" or "{SYSROOT}"', lambda v: v in TOOLCHAINS),
    "waive": (
        'a table of CODE = "the reason"',
        lambda v: isinstance(v, dict) and all(map(_is_text, v.values())),
    ),
    "test-paths": _STRINGS,
    "test-setup": ("a command", lambda v: _is_text(v) or _STRINGS[1](v)),
    "skip-imports": _STRINGS,
    "cuda-majors": (
        "a list of numbers, such as [13]",
        lambda v: isinstance(v, list) and bool(v) and all(map(_is_count, v)),
    ),
    "wheel-name": ("a string", _is_text),
    "tag-prefix": ("a string", _is_text),
    "upload-limit-mib": ("a whole number", _is_count),
    "build-backend": ("a string", _is_text),
    "majors": ("a table", lambda v: isinstance(v, dict)),
}


def read_pyproject(path: Path) -> dict[str, Any]:
    """The file's tables; none if there is no such file."""
    if not path.exists():
        return {}
    text = read_text(path)
    try:
        pyproject = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        refuse_code_fence(path, text)
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(with_plain_spaces(text))
            raise odd_space_error(path, text) from error
        raise WheelweldError(f"not valid TOML: {error}", file=path) from error
    for name in ("project", "build-system", "tool"):
        if not isinstance(pyproject.get(name, {}), dict):
            raise key_error(path, name, f"'{name}' must be a table")
    secrets.remember(text)
    secrets.remember(
        [pyproject.get("tool", {}).get(name) for name in ("wheelweld", "cibuildwheel")]
    )
    return pyproject


def read_settings(pyproject: Mapping[str, Any], path: Path) -> Settings:
    table = pyproject.get("tool", {}).get("wheelweld", {})
    if not isinstance(table, dict):
        raise key_error(path, "wheelweld", "'tool.wheelweld' must be a table")
    shared = {key: table[key] for key in _VARIANT_KEYS if key in table}
    values: dict[str, Any] = {
        "of_every_variant": _read_variant_settings(shared, "[tool.wheelweld]", path),
        "of_variant": {},
    }
    for key, value in table.items():
        if key in shared:
            continue
        variant = Variant.parse(key)
        if variant and key == variant.of_major.label:  # cu128 would seem to hold for one minor
            if not isinstance(value, dict):
                raise key_error(path, key, f"'{key}' in [tool.wheelweld] must be a table")
            where = f"[tool.wheelweld.{key}]"
            values["of_variant"][variant] = _read_variant_settings(value, where, path)
            continue
        if key not in _KINDS:
            cause = f"unknown key '{key}' in [tool.wheelweld]"
            labels = [cuda.variant.label for cuda in Versions.cuda]
            raise key_error(path, key, cause, suggest(key, [*_KINDS, *_VARIANT_KEYS, *labels]))
        expected, accepts = _KINDS[key]
        if not accepts(value):
            raise key_error(path, key, f"'{key}' in [tool.wheelweld] must be {expected}")
        values[key.replace("-", "_")] = tuple(value) if isinstance(value, list) else value
    return Settings(**values)


def refuse_package_settings(path: Path) -> None:
    """For a pyproject.toml that is no package's, where they would silently do nothing."""
    table = read_pyproject(path).get("tool", {}).get("wheelweld", {})
    for key in ("sdist", "builder", "toolchain", *_VARIANT_KEYS):
        if key in table:
            cause = f"'{key}' is a setting of a package, and this folder is not built as one"
            raise key_error(path, key, cause, "move it into each package's pyproject.toml")


def _read_variant_settings(table: Mapping[str, Any], where: str, path: Path) -> VariantSettings:
    error = partial(key_error, path, table=where.strip("[]"))
    for key, value in table.items():
        if key not in _VARIANT_KEYS:
            raise error(key, f"unknown key '{key}' in {where}", suggest(key, _VARIANT_KEYS))
        kind, noun = (list, "list") if key == "build-requires" else (dict, "table")
        if not isinstance(value, kind):
            raise error(key, f"'{key}' in {where} must be a {noun}")

    requirements = tuple(table.get("build-requires", ()))
    for line in requirements:
        try:
            Requirement(line)
        except (InvalidRequirement, TypeError):
            raise error("build-requires", f"{line!r} in {where} is no requirement") from None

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
            raise error(key, f"'{key}' in {where} is not the name of a variable")
    return VariantSettings(requirements, config_settings, environment)


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `cmake.define.X = 1` as three tables, where a backend expects one key."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def key_error(
    path: Path, key: str, cause: str, fix: str = "", *, table: str = "tool.wheelweld"
) -> WheelweldError:
    """An error at the line that sets `key`, which tomllib does not keep."""
    text = read_text(path)
    sets_key = re.compile(rf"""^[^#\n]*?(?<![\w-])["']?{re.escape(key)}["']?\s*[=.\]]""", re.M)
    our_table = text.rfind("\n", 0, max(text.find(table), 0)) + 1
    match = sets_key.search(text, our_table) or sets_key.search(text)
    line = text.count("\n", 0, match.start()) + 1 if match else None
    return WheelweldError(cause, fix=fix, file=path, line=line)
