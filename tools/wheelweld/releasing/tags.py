"""Release tags: which packages a tag names, and which tag gives a package its version."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelweld.config.project import Package, Project
from wheelweld.errors import WheelweldError, suggest

_TAG = re.compile(r"(?:(?P<package>.+?)[-/@])??v?(?P<version>\d+(?:\.\d+)+[\w.!+-]*)")
_VERSION_PLUGINS = {
    *("setuptools-scm", "vcs-versioning", "hatch-vcs", "flit-scm", "versioneer", "versioningit"),
    *("setuptools-git-versioning", "poetry-dynamic-versioning", "uv-dynamic-versioning"),
}
# Under [tool]. The first two hold setuptools-scm's options.
_SCM_TABLES = ("setuptools_scm", "hatch.version.raw-options")
_DESCRIBE_COMMANDS = ("scm.git.describe_command", "git_describe_command")
_PREFIX_KEYS = (
    *(f"{table}.tag.prefix" for table in _SCM_TABLES),
    *("versioneer.tag_prefix", "pdm.version.tag_filter", "versioningit.vcs.match"),
    "setuptools-git-versioning.tag_filter",
)


@dataclass(frozen=True)
class Tag:
    name: str
    version: Version
    packages: tuple[Package, ...]


def read_tag(project: Project, text: str) -> Tag:
    """`v1.2.3` is of every package with no prefix of its own, and `NAME-v1.2.3` of that one."""
    name = text.removeprefix("refs/tags/")
    own = {p: version for p in project.packages if (version := _after_own_prefix(p, name))}
    match = _TAG.fullmatch(name)
    version = next(iter(own.values()), None) or (match and _version(match["version"]))
    if not version:
        fix = "write v1.2.3 for every package, or NAME-v1.2.3 for one"
        raise WheelweldError(f"the tag '{text}' names no version", fix=fix)
    named = set(own)
    if match and not match["package"]:
        named.update(package for package in project.packages if tag_prefix(package) is None)
    elif match and not own:
        by_name = {str(canonicalize_name(p.path.name)): p for p in project.packages}
        by_name |= {package.name: package for package in project.packages}
        if (wanted := canonicalize_name(match["package"])) not in by_name:
            fix = _how_to_name(project) or suggest(wanted, by_name)
            raise WheelweldError(f"the tag '{text}' names no package", fix=fix)
        named.add(by_name[wanted])
    if not named:
        choices = (tag_to_make(project, package, version) for package in project.packages)
        raise WheelweldError(f"the tag '{text}' names no package", fix=suggest(name, choices))
    return Tag(name, version, tuple(package for package in project.packages if package in named))


def tag_to_make(project: Project, package: Package, version: Version) -> str:
    """The tag that releases `package` at `version`."""
    if (prefix := tag_prefix(package)) is None:
        # Without a prefix, a version from git follows any tag, so the packages move together.
        alone = len(project.packages) > 1 and not has_version_from_git(package)
        prefix = f"{package.name}-v" if alone else "v"
    return f"{prefix}{version}"


def version_read_from(package: Package, tag: str) -> str | None:
    """What the package's `tag_regex` makes of `tag`: "" if nothing, `None` if it has none."""
    keys = [f"{table}.{key}" for table in _SCM_TABLES for key in ("tag_regex", "tag.regex")]
    pattern = next(filter(None, (_setting(package, key) for key in keys)), None)
    if pattern is None or any(_setting(package, f"{table}.tag.prefix") for table in _SCM_TABLES):
        return None
    try:
        match = re.match(pattern, tag)
        return str(_version(match.groupdict().get("version") or match[1]) or "") if match else ""
    except (re.error, IndexError):
        return None  # the backend will complain of it


def has_version_from_git(package: Package) -> bool:
    if "version" in package.pyproject.get("project", {}):
        return False
    # setuptools-scm may be there only to list the files.
    if _setting(package, "setuptools.dynamic.version") and not _setting(package, "versioneer"):
        return False
    declared = package.settings.tag_prefix or _setting(package, "pdm.version.source") == "scm"
    return bool(declared or package.build_requires & _VERSION_PLUGINS)


def tag_prefix(package: Package) -> str | None:
    """What the package's tags start with, if its settings or its version plug-in's say."""
    if package.settings.tag_prefix is not None:
        return package.settings.tag_prefix
    patterns = [_setting(package, key) for key in _PREFIX_KEYS]
    for table in _SCM_TABLES:
        for key in _DESCRIBE_COMMANDS:
            patterns += re.findall(
                r"""--match[= ]["']?(\S+)""", _setting(package, f"{table}.{key}")
            )
    # What stands before the first wildcard.
    prefixes = (re.split(r"[*?\[\\(]|\.\*", pattern.lstrip("^"))[0] for pattern in patterns)
    return next(filter(None, prefixes), None)


def _how_to_name(project: Project) -> str:
    """A package whose name only its setup.py knows goes by its folder's."""
    for package in project.packages:
        if "project" not in package.pyproject and not package.settings.wheel_name:
            return (
                f"if it is for {package.path}, give its name as wheel-name in [tool.wheelweld], in "
                "a pyproject.toml there; or else use one of the names "
                + ", ".join(other.name for other in project.packages)
            )
    return ""


def _after_own_prefix(package: Package, tag: str) -> Version | None:
    prefix = tag_prefix(package)
    return _version(tag.removeprefix(prefix)) if prefix and tag.startswith(prefix) else None


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _setting(package: Package, key: str) -> str:
    """Another tool's setting as text, with a list's items joined by spaces."""

    def descend(table: Any, name: str) -> Any:
        return table.get(name, "") if isinstance(table, Mapping) else ""

    value = reduce(descend, key.split("."), package.pyproject.get("tool", {}))
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)
