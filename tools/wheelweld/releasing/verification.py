"""Whether a set of files is exactly what the project declares."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from merge_wheels import Stamp, Variant, read_manifest
from wheelweld.building.distributions import Distribution
from wheelweld.checking.findings import majors_of
from wheelweld.config.project import Package, Project, packages_named
from wheelweld.config.requirements import is_for_another_major
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda, admits_python
from wheelweld.errors import WheelweldError
from wheelweld.releasing.record import Entry
from wheelweld.testing.testbed import files_of
from wheelweld.wheels import merger_errors

Faults = Iterator[WheelweldError]
# The stamp of each variant in each wheel. A wheel that is not merged has none.
Stamps = Mapping[Path, Mapping[Variant, Stamp | None]]

_REBUILD = "build it again with `wheelweld release`"


def read_stamps(wheel: Path) -> Mapping[Variant, Stamp | None]:
    with merger_errors():
        manifest = read_manifest(wheel)
    if manifest is None:
        return {}
    return {build.variant: build.stamp for build in manifest.builds}


def set_faults(
    project: Project, found: Mapping[Distribution, Entry], targets: Sequence[Target]
) -> Faults:
    """Files that are missing, and files that do not belong."""
    by_name: dict[str, dict[Distribution, Entry]] = defaultdict(dict)
    for distribution, entry in found.items():
        by_name[distribution.name][distribution] = entry
    for package in project.packages:
        yield from _package_faults(package, by_name.pop(package.name, {}), targets)
    for stray in chain.from_iterable(by_name.values()):
        yield WheelweldError("is of no package of this project", file=stray.path, fix="remove it")


def split_faults(found: Sequence[Distribution]) -> Faults:
    """Split sets that lack a wheel, or that have one of another build."""
    for wheel in (distribution for distribution in found if distribution.is_wheel):
        try:
            files_of(wheel.path)
        except WheelweldError as error:
            yield WheelweldError(error.cause, fix=_REBUILD)


def pin_faults(project: Project, found: Sequence[Distribution]) -> Faults:
    """Requirements that the siblings in this set do not meet, or that no index accepts."""
    versions = {distribution.name: distribution.version for distribution in found}
    for distribution in found:
        for requirement in distribution.requires:
            name = canonicalize_name(requirement.name)
            needs = f"{distribution.name} requires {requirement}"
            if requirement.url:
                yield WheelweldError(f"{needs}, and indexes refuse a URL", fix="pin a version")
            elif name in versions and not requirement.specifier.contains(versions[name], True):
                if any(
                    is_for_another_major(requirement, sibling, versions[name])
                    for sibling in packages_named([name], project.packages)
                ):
                    continue
                yield WheelweldError(
                    f"{needs}, but {name} is at {versions[name]}",
                    fix=f"run `wheelweld version {name} {versions[name]}`",
                )


def variant_faults(
    wheel: Path, stamps: Mapping[Variant, Stamp | None], declared: Collection[Cuda]
) -> Faults:
    """How the builds in a compiled package's wheel differ from the versions file."""
    wanted: dict[Variant, Cuda] = {}
    for cuda in declared:
        # With no torch listed, a major's build is for whichever release its requirements chose.
        by_torch = [variant for variant in stamps if variant.torch and variant.major == cuda.major]
        variants = (cuda.torch_variants or by_torch[:1]) if by_torch else [cuda.variant]
        wanted |= dict.fromkeys(variants, cuda)
    for variant in stamps.keys() - wanted.keys():
        cause = f"holds CUDA {majors_of([variant])}, which is not declared"
        yield WheelweldError(cause, file=wheel, fix=_REBUILD)
    for variant, cuda in wanted.items():
        stamp = stamps.get(variant)
        if variant not in stamps:
            cause = f"has no build for CUDA {majors_of([variant])}"
        elif stamp is None:
            cause = f"does not say what its CUDA {cuda.major} build was built against"
        elif stamp.dev:
            cause = "is a development build"
        elif stamp.toolkit != cuda.minor_release:
            cause = f"was built against CUDA {stamp.toolkit}, not {cuda.minor_release}"
        elif cuda.floor and Version(stamp.bindings_floor or cuda.floor) != Version(cuda.floor):
            cause = f"has the bindings floor {stamp.bindings_floor}, not {cuda.floor}"
        else:
            continue
        yield WheelweldError(cause, file=wheel, fix=_REBUILD)


def commit_faults(origins: Iterable[tuple[Path, str | None]], head: str | None) -> Faults:
    """Every file must come from `head`; outside a repository, from any one commit."""
    built_from = {commit: file for file, commit in origins}
    expected = head or next(iter(built_from), None)
    for commit, file in built_from.items():
        if commit != expected:
            other = "the checkout is at" if head else f"{built_from[expected].name} is from"
            yield WheelweldError(
                f"was built from {commit or 'no commit'}, but {other} {expected or 'no commit'}",
                file=file,
                fix="build every part from the commit that is checked out",
            )


def _package_faults(
    package: Package, own: Mapping[Distribution, Entry], targets: Sequence[Target]
) -> Faults:
    versions = sorted({distribution.version for distribution in own})
    written = package.pyproject.get("project", {}).get("version")
    if len(versions) > 1 or (versions and written and versions != [Version(written)]):
        says = f", and its pyproject.toml says {written}" if written else ""
        yield WheelweldError(
            f"{package.name} has files of version {' and '.join(map(str, versions))}{says}",
            fix="remove the files of other releases, and build what is then missing",
        )
        return
    wheels = {distribution: entry for distribution, entry in own.items() if distribution.is_wheel}
    if not package.settings.sdist:
        targets = [t for t in targets if admits_python(package.requires_python, t.python)]
        for sdist in (distribution for distribution in own if not distribution.is_wheel):
            cause = "is an sdist, and the package says sdist = false"
            yield WheelweldError(cause, file=sdist.path, fix="remove it")
    elif len(wheels) == len(own):
        yield WheelweldError(f"{package.name} has no sdist", fix="each part makes it: build one")
    supported = [target for target in targets if not own or next(iter(own)).supports(target)]
    may_compile = any(entry.may_compile or not wheel.is_portable for wheel, entry in wheels.items())
    for target in supported:
        serving = _serving(wheels, target)
        command = f"wheelweld release --platform {target.platform.name} --python {target.python}"
        if not serving:
            yield WheelweldError(f"{package.name} has no wheel for {target}", fix=command)
        elif len(serving) > 1:
            names = " and ".join(wheel.path.name for wheel in serving)
            cause = f"{names} are for the same platform and Python"
            yield WheelweldError(cause, fix="remove the one that is left from an earlier build")
        elif may_compile and serving[0].is_portable and target.label not in own[serving[0]].pure_on:
            yield WheelweldError(
                f"{package.name} may compile for {target}, and its pure wheel was not built there",
                fix=f"on a {target.platform.name} machine, run `{command}`",
            )
    for wheel in wheels:
        if supported and not any(map(wheel.serves, supported)):
            unrepaired = any(tag.platform.startswith("linux_") for tag in wheel.tags)
            cause = "is not repaired" if unrepaired else "is for no declared platform and Python"
            yield WheelweldError(cause, file=wheel.path, fix="remove it")


def _serving(wheels: Mapping[Distribution, Entry], target: Target) -> list[Distribution]:
    """A pure wheel that was built for other targets gives way to this one's own wheel."""

    def is_for_others(wheel: Distribution) -> bool:
        pure_on = wheels[wheel].pure_on
        return bool(pure_on) and target.label not in pure_on

    serving = [wheel for wheel in wheels if wheel.serves(target)]
    if all(wheel.is_portable for wheel in serving):
        return serving
    return [wheel for wheel in serving if not (wheel.is_portable and is_for_others(wheel))]
