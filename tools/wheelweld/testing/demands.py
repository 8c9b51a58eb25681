"""Who requires what in a testbed."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelweld.environments.virtual import Environment


@dataclass(frozen=True)
class Demand:
    by: str  # a distribution's normalised name, or words such as "the job"
    requirement: Requirement

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    def __str__(self) -> str:
        return f"{self.by} requires {self.name}{self.requirement.specifier}"


def demands(by: str, requirements: Iterable[object]) -> list[Demand]:
    return [Demand(by, Requirement(str(requirement))) for requirement in requirements]


def demands_in_force(
    environment: Environment, roots: Iterable[Demand], markers: Mapping[str, str]
) -> list[Demand]:
    """The `roots`, and all that the installed packages require because of them."""
    installed = distributions(path=[str(environment.site_packages)])
    lines: dict[str, list[str]] = {canonicalize_name(d.name): d.requires or [] for d in installed}

    def applies(requirement: Requirement, extra: str) -> bool:
        return not requirement.marker or requirement.marker.evaluate({**markers, "extra": extra})

    found, seen = [root for root in roots if applies(root.requirement, "")], set()
    for demand in found:
        for extra in ("", *sorted(demand.requirement.extras)):
            for line in lines.get(demand.name, ()):
                with suppress(InvalidRequirement):  # uv takes more than the standard allows
                    if (demand.name, line) not in seen and applies(Requirement(line), extra):
                        seen.add((demand.name, line))
                        found.append(Demand(demand.name, Requirement(line)))
    return found
