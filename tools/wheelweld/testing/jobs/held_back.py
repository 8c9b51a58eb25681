"""Whether a job that asks for the latest of something got it, and what held it back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.version import Version

from wheelweld.environments.uv import UnresolvableError, run_uv
from wheelweld.environments.virtual import Environment
from wheelweld.testing.demands import Demand


@dataclass(frozen=True)
class HeldBack:
    package: str
    version: str
    latest: str | None  # None if the job was handed this release, and no index was asked
    cause: str

    def __str__(self) -> str:
        instead = f"not the latest, {self.latest}" if self.latest else "which may not be the latest"
        return f"{self.package} is {self.version}, {instead}: {self.cause}"


def held_back(
    environment: Environment,
    wanted: str,
    roots: Sequence[Demand],
    in_force: Sequence[Demand],
    uv_options: Sequence[str],
) -> HeldBack | None:
    """The latest is the newest release within `wanted` that the index has for this Python."""

    def resolve(lines: Sequence[str], *options: str, constrained: bool) -> str:
        return run_uv(
            *("pip", "compile", "-", f"--python={environment.python}", *uv_options, *options),
            stdin="\n".join(lines),
            purpose=f"have the latest {name}",
            constrained=constrained,
        )

    name = Requirement(wanted).name
    version = environment.installed()[name]
    found = re.search(rf"^{name}==(\S+)", resolve([wanted], "--no-deps", constrained=False), re.M)
    if not found or Version(found[1]) <= Version(version):
        return None
    latest = found[1]
    caps = [
        str(demand)
        for demand in in_force
        if demand.name == name and not demand.requirement.specifier.contains(latest, True)
    ]
    if not caps:
        # The cap is on something that the latest requires, or is in the user's constraints.
        lines = [*(str(root.requirement) for root in roots), f"{name}=={latest}"]
        try:
            resolve(lines, constrained=True)
            caps = ["the latest would take an older release of another package"]
        except UnresolvableError as error:
            caps = [" ".join(re.sub(r"^.*?(?=Because)", "", error.cause, flags=re.S).split())]
    return HeldBack(name, version, latest, "; ".join(caps))
