"""The requirements in force in a testbed, each with the package or setting that declares it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from wheelweld.environments.virtual import Environment


@dataclass(frozen=True)
class DeclaredRequirement:
    by: str  # a distribution's normalised name, or a phrase such as "the job"
    requirement: Requirement

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    def __str__(self) -> str:
        return f"{self.by} requires {self.name}{self.requirement.specifier}"


def declared_by(by: str, requirements: Iterable[object]) -> list[DeclaredRequirement]:
    return [DeclaredRequirement(by, Requirement(str(requirement))) for requirement in requirements]


def pin_on(requirements: Iterable[Requirement], *prefixes: str) -> SpecifierSet | None:
    """What `requirements` ask, on this platform, of a project whose name starts like that."""
    for requirement in requirements:
        applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if applies and canonicalize_name(requirement.name).startswith(prefixes):
            return requirement.specifier
    return None


def requirements_in_force(
    environment: Environment, roots: Iterable[DeclaredRequirement], markers: Mapping[str, str]
) -> list[DeclaredRequirement]:
    """The `roots`, and all that the installed packages require because of them."""
    installed = distributions(path=[str(environment.site_packages)])
    lines: dict[str, list[str]] = {canonicalize_name(d.name): d.requires or [] for d in installed}

    def applies(requirement: Requirement, extra: str) -> bool:
        return not requirement.marker or requirement.marker.evaluate({**markers, "extra": extra})

    found, seen = [root for root in roots if applies(root.requirement, "")], set()
    for declared in found:
        for extra in ("", *sorted(declared.requirement.extras)):
            for line in lines.get(declared.name, ()):
                with suppress(InvalidRequirement):  # uv takes more than the standard allows
                    if (declared.name, line) not in seen and applies(Requirement(line), extra):
                        seen.add((declared.name, line))
                        found.append(DeclaredRequirement(declared.name, Requirement(line)))
    return found
