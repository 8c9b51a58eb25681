"""What a package's pyproject.toml requires, with its extras and dependency groups."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from merge_wheels import Variant
from merge_wheels._read.requires_dist import admits_major, parse_any_need
from wheelweld.config.project import Package
from wheelweld.config.settings import key_error


def names_for_tests(variant: Variant) -> list[str]:
    """The extras and dependency groups that hold a package's test requirements."""
    return ["test", "tests", f"test-{variant.of_major}"]


def declared_requirements(package: Package, extra: str = "") -> list[Requirement]:
    """Those of one extra, or with none the package's dependencies."""
    project = package.pyproject.get("project", {})
    if not extra:
        return _parsed(package, "dependencies", project.get("dependencies", []))
    return _parsed(package, extra, _entry(project.get("optional-dependencies", {}), extra))


def python_requirement(package: Package) -> Requirement:
    """Its requires-python, as a requirement on `python`."""
    allowed = package.pyproject.get("project", {}).get("requires-python", "")
    return _parsed(package, "requires-python", [f"python{allowed}"])[0]


def group_requirements(package: Package, group: str) -> list[Requirement]:
    """With those of the groups that it includes. Empty if there is no such group."""
    groups, pending = package.pyproject.get("dependency-groups", {}), [group]

    def lines() -> Iterator[object]:
        for name in pending:
            for item in _entry(groups, name):
                if not isinstance(item, dict):
                    yield item
                elif (included := str(item.get("include-group"))) not in pending:
                    if canonicalize_name(included) not in map(canonicalize_name, groups):
                        cause = f"the group {name} includes '{included}', which does not exist"
                        raise key_error(package.pyproject_file, name, cause)
                    pending.append(included)

    return _parsed(package, group, lines())


def is_for_another_major(
    requirement: Requirement, package: Package, version: Version, listed_under: str = ""
) -> bool:
    """Whether a requirement of `package` is for a major under which that comes from the index.

    `version` is the checkout's. `listed_under` names the extra, group or table that has the line.
    """
    served = package.settings.cuda_majors or ((version.major,) if package.is_the_bindings else ())
    if not served:
        return False
    if named := majors_named(requirement, listed_under):
        return named.isdisjoint(served)
    need, is_versioned_as_cuda = parse_any_need(str(requirement)), version.major in served
    return is_versioned_as_cuda and not any(admits_major(need, major) for major in served)


def majors_named(requirement: Requirement, listed_under: str = "") -> set[int]:
    """By a word such as `cu12` in its name, its marker, or the name of what lists it."""
    words = re.findall(r"[a-z0-9]+", f"{requirement.name} {requirement.marker} {listed_under}")
    return {variant.major for variant in map(Variant.parse_suffix, words) if variant}


def _entry(table: Mapping[str, Any], name: str) -> Iterable[object]:
    return next(
        (v for k, v in table.items() if canonicalize_name(k) == canonicalize_name(name)), ()
    )


def _parsed(package: Package, key: str, lines: Iterable[object]) -> list[Requirement]:
    try:
        return [Requirement(str(line)) for line in lines]
    except InvalidRequirement as error:
        raise key_error(
            package.pyproject_file, key, f"bad requirement in {key}: {error}"
        ) from error
