"""Merging the builds of one package, Python and platform, as the package's settings ask."""

from collections import defaultdict
from pathlib import Path

from merge_wheels._merge import merge_again
from merge_wheels._read.verification import Verified
from wheelweld.building.results import Build, BuiltWheel
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.errors import WheelweldError
from wheelweld.wheels import merger_errors

# By package and Python. Under --watch, a merge then unpacks only the members that have changed.
_verified: dict[tuple[Path, str], Verified] = defaultdict(dict)


def merge_builds(
    spec: BuildSpec, builds: tuple[Build, ...], options: Options, output_dir: Path
) -> BuiltWheel:
    """`spec` is what the builds have in common."""
    package, settings = spec.package, spec.package.settings
    if builds[0].stamp is None or package.is_the_bindings:
        return BuiltWheel(package, builds[0].path, builds)
    name, wheels = settings.wheel_name, [build.path for build in builds]
    if not name and len(names := {wheel.name.partition("-")[0] for wheel in wheels}) > 1:
        raise WheelweldError(
            f"{package.name} builds {' and '.join(sorted(names))}, and a wheel has one name",
            fix="choose it with `build --name`, or as wheel-name in [tool.wheelweld]",
            file=package.pyproject_file,
        )
    # A build of one major of several stays one wheel, which can be merged with the others.
    is_partial = options.cuda and len({b.stamp and b.stamp.cuda_major for b in builds}) < 2
    split = settings.split and not is_partial
    may_merge_again = options.cache.steps and not options.committed_only
    verified = _verified[package.path, spec.python] if may_merge_again else None
    with merger_errors(f"cannot merge {package.name}"):
        result = merge_again(
            wheels, output_dir, verified, name=name, compact=settings.compact, split=split
        )
    notes = (note for build in builds for note in build.notes)
    return BuiltWheel(package, result.wheel, builds, (*notes, *result.notes), result.parts)
