"""What a package's pyproject.toml requires, with its extras and dependency groups."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, product, starmap
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from merge_wheels import Variant
from merge_wheels._read.requires_dist import admits_major, parse_any_need
from wheelweld.config.project import Package, Project, packages_named
from wheelweld.config.settings import Settings, key_error
from wheelweld.config.uv_project import uv_table


def names_for_tests(variant: Variant) -> list[str]:
    """The extras and dependency groups that hold a package's test requirements."""
    return ["test", "tests", f"test-{variant.of_major}"]


def groups_for_tests(package: Package, variant: Variant) -> list[tuple[Package, str]]:
    """The dependency groups that its tests get, each with the package or repository that has it.

    In a uv project that names no test requirements, they are those that `uv run` installs.
    """
    owners, names = [package, *filter(None, [package.top])], names_for_tests(variant)
    groups = [(owner, name) for owner in owners for name in names]
    is_named = any(starmap(group_requirements, groups))
    if package.uv and not (is_named or any(declared_requirements(package, n) for n in names)):
        groups = [(owner, name) for owner in owners for name in _default_groups(owner, variant)]
    return [group for group in groups if group_requirements(*group)]


def selected_for_tests(package: Package, variant: Variant) -> set[str]:
    """The names of all extras and groups that its tests get, directly or through one another."""
    groups = (_with_included(owner, group) for owner, group in groups_for_tests(package, variant))
    extras = (one.extras for one in _reached_by_tests(package, variant, [package]))
    return set(map(canonicalize_name, chain(names_for_tests(variant), *groups, *extras)))


def with_packages_for_tests(project: Project, tested: Sequence[Package]) -> list[Package]:
    """`tested`, and the project's other packages that their tests need beside their siblings."""
    names = (
        requirement.name
        for package, cuda in product(tested, project.versions.cuda)
        for requirement in _reached_by_tests(package, cuda.variant, project.packages)
    )
    named = packages_named(names, project.packages) - set(project.with_siblings(tested))
    return [package for package in project.packages if package in tested or package in named]


def _reached_by_tests(
    package: Package, variant: Variant, packages: Collection[Package]
) -> Iterator[Requirement]:
    """The requirements on `packages` and the workspace's members, through any of their extras."""
    members = package.uv.members if package.uv else {}
    local = {
        name: Package(name, folder, pyproject, Settings())
        for name, (folder, pyproject) in members.items()
    }
    known = (local | {one.name: one for one in packages}).values()
    pending = [
        requirement
        for name in ("", *names_for_tests(variant))
        for requirement in declared_requirements(package, name)
    ]
    for owner, group in groups_for_tests(package, variant):
        pending += group_requirements(owner, group)
    seen: set[tuple[str, str]] = set()
    for requirement in pending:
        for other in packages_named([requirement.name], known):
            yield requirement
            for extra in ("", *requirement.extras):
                if (other.name, extra) not in seen:
                    seen.add((other.name, extra))
                    pending += declared_requirements(other, extra)


def _default_groups(package: Package, variant: Variant) -> list[str]:
    """A default such as `cu13` gives way to the group of the variant's major."""
    groups = list(package.pyproject.get("dependency-groups", {}))
    names = uv_table(package.pyproject).get("default-groups", ["dev"])
    names = groups if names == "all" else list(names)
    majors = {name: one.major for name in groups if (one := Variant.parse(canonicalize_name(name)))}
    fitting = [name for name in names if majors.get(name, variant.major) == variant.major]
    if fitting != names and majors.keys().isdisjoint(fitting):
        fitting += [name for name in majors if majors[name] == variant.major][-1:]
    return fitting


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
    groups, lines = package.pyproject.get("dependency-groups", {}), list[object]()
    for name in _with_included(package, group):
        if name == "dev":
            lines += uv_table(package.pyproject).get("dev-dependencies", [])
        lines += (item for item in _entry(groups, name) if not isinstance(item, dict))
    return _parsed(package, group, lines)


def _with_included(package: Package, group: str) -> list[str]:
    groups, names = package.pyproject.get("dependency-groups", {}), [group]
    for name in names:
        for item in _entry(groups, name):
            if isinstance(item, dict) and (included := str(item.get("include-group"))) not in names:
                if canonicalize_name(included) not in map(canonicalize_name, groups):
                    cause = f"the group {name} includes '{included}', which does not exist"
                    raise key_error(package.pyproject_file, name, cause)
                names.append(included)
    return names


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
