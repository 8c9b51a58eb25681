"""A build's requirements, resolved and fetched here for the platform that will build."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelweld.building.distributions import Distribution
from wheelweld.config.targets import Target
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.torch import TorchChoice
from wheelweld.environments.downloads import download, resolve
from wheelweld.environments.installed import under_extra
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.uv import UnresolvableError
from wheelweld.environments.virtual import naming_local_wheels
from wheelweld.errors import WheelweldError
from wheelweld.files import write_text


@dataclass(frozen=True)
class Wheelhouse:
    wheels: dict[str, Path]  # by name; a requirement with no wheel is left to the build's own pip
    versions: dict[str, str]


def fetch_wheelhouse(
    requirements: Iterable[str],
    siblings: Sequence[Distribution],
    toolkit: Toolkit,
    target: Target,
    torch: TorchChoice,
) -> Wheelhouse:
    """`requirements`, the toolkit's bindings and all that they need. `siblings` beat the index."""
    if toolkit.with_bindings:
        requirements = [*requirements, toolkit.bindings_requirement]
    local = {sibling.name: sibling for sibling in siblings}
    # The resolver gets what the siblings need, not the siblings: their glibc is the container's.
    wanted = [*map(Requirement, requirements), *(r for s in siblings for r in s.requires)]
    wanted += [more for requirement in wanted for more in _through_extras(requirement, local)]
    purpose = f"resolve the build requirements for {target}"
    with naming_local_wheels(sibling.path for sibling in siblings):
        _require_admitted(wanted, local, purpose)
    from_index = [str(r) for r in wanted if canonicalize_name(r.name) not in local]
    with torch.explaining(from_index), scratch_folder() as folder:
        write_text(folder / "torch.txt", "\n".join(torch.constraints(from_index, target)))
        held = f"--constraint={(folder / 'torch.txt').as_uri()}"
        pins = resolve(from_index, target, held, purpose=purpose, for_build=True)
    found = {name: pin.wheel for name, pin in pins.items() if pin.wheel and name not in local}
    versions = {name: pins[name].version for name in found}
    versions |= {name: str(sibling.version) for name, sibling in local.items()}
    bindings = versions.get("cuda-bindings", "")
    if toolkit.with_bindings and not bindings.startswith(f"{toolkit.version}."):
        raise WheelweldError(
            f"found no wheel of {toolkit.bindings_requirement} for {target}, to match the headers",
            fix="remove whatever overrides its version, such as UV_OVERRIDE",
        )
    with ThreadPoolExecutor(4) as pool:
        wheels = dict(zip(found, pool.map(download, found.values()), strict=True))
    if "torch" in wheels:
        with zipfile.ZipFile(wheels["torch"]) as archive:
            torch.check(versions["torch"], zipfile.Path(archive))
    return Wheelhouse(wheels | {name: sibling.path for name, sibling in local.items()}, versions)


def _through_extras(
    requirement: Requirement,
    local: Mapping[str, Distribution],
    seen: frozenset[tuple[str, str]] = frozenset(),
) -> Iterator[Requirement]:
    """What it brings by naming extras of a sibling, under its own marker too."""
    if (name := canonicalize_name(requirement.name)) not in local:
        return
    optional = [line for line in map(str, local[name].requires) if not under_extra(line, "")]
    for extra in sorted(e for e in requirement.extras if (name, e) not in seen):
        for more in filter(None, (under_extra(line, extra) for line in optional)):
            if requirement.marker:
                more.marker = Marker(f"({requirement.marker}) and ({more.marker})")
            yield more
            yield from _through_extras(more, local, seen | {(name, extra)})


def _require_admitted(
    wanted: Iterable[Requirement], local: Mapping[str, Distribution], purpose: str
) -> None:
    """The resolver does not see the siblings, and so cannot say this."""
    for requirement in wanted:
        name = canonicalize_name(requirement.name)
        if name not in local or requirement.marker:
            continue
        if not requirement.specifier.contains(local[name].version, prereleases=True):
            cause = f"cannot {purpose}:\n    the build depends on {name}{requirement.specifier}"
            raise UnresolvableError(cause)
