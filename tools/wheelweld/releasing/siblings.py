"""The siblings that are not in a release, which its users will get from the index."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelweld.building.distributions import Distribution
from wheelweld.config.targets import Target
from wheelweld.environments.downloads import resolve
from wheelweld.environments.uv import UnresolvableError
from wheelweld.errors import WheelweldError


def index_faults(
    distribution: Distribution, left_out: Collection[str], targets: Sequence[Target]
) -> Iterator[WheelweldError]:
    """Each requirement of one of the siblings `left_out` that the index cannot meet."""
    served = list(filter(distribution.supports, targets))
    for requirement in distribution.requires:
        name = canonicalize_name(requirement.name)
        if name not in left_out or requirement.url:
            continue
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(_release_for, [requirement] * len(served), served)
            lacking = [target for target, met in zip(served, found, strict=True) if met is None]
        if lacking:
            newest = _release_for(Requirement(name), lacking[0])
            has = f"only has {name} {newest}" if newest else f"has no {name}"
            where = "" if lacking == served else f" for {'; '.join(map(str, lacking))}"
            yield WheelweldError(
                f"{distribution.name} requires {name}{requirement.specifier}, "
                f"and the index {has}{where}",
                fix=f"release {name} first",
            )


def _release_for(requirement: Requirement, target: Target) -> str | None:
    """The version that meets it: "" if the target has no need of it, `None` if there is none."""
    wanted = Requirement(str(requirement))
    if "extra" in str(wanted.marker):  # the users of an extra count too
        wanted.marker = None
    try:
        pins = resolve([str(wanted)], target, "--no-deps", purpose=f"find {wanted} for {target}")
    except UnresolvableError:
        return None
    return next((pin.version for pin in pins.values()), "")
