"""Proving that a release's wheels import, at both ends of each major's range of bindings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from packaging.tags import platform_tags

from wheelweld.building.distributions import Distribution
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Project
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.environments.pythons import Python, find_python
from wheelweld.environments.virtual import Environment
from wheelweld.errors import WheelweldError, combined
from wheelweld.releasing.record import Imports
from wheelweld.testing.flow import fresh_environment, import_modules, wheel_requirement


def import_everything(
    project: Project,
    wheels: Sequence[Distribution],
    targets: Sequence[Target],
    progress: Progress,
    *,
    required: bool,
) -> dict[Distribution, Imports]:
    """The bindings that each wheel imported beside, on the targets of this machine's platform.

    One of those that cannot run here is an error if `required`, and is otherwise left out.
    """
    imported: dict[Distribution, dict[str, list[str]]] = {w: defaultdict(list) for w in wheels}
    errors = []
    for target in targets:
        fitting = [wheel for wheel in wheels if wheel.serves(target)]
        if not fitting or target.platform != host_platform():
            continue
        try:
            python = _python_for(target, fitting)
        except WheelweldError as error:
            if required:
                errors.append(error)
            continue
        for cuda, end in ((c, end) for c in project.versions.cuda for end in ("floor", "newest")):
            label = f"cu{cuda.major} {target.abi}: import beside the {end} bindings"
            try:
                with progress.task(label), fresh_environment(python) as environment:
                    bindings = _install(environment, fitting, cuda, at_floor=end == "floor")
                    for wheel in fitting:
                        skip = project.package(wheel.name).settings.skip_imports
                        import_modules(environment, wheel.path, cuda.major, skip)
                        imported[wheel][target.label].append(bindings)
            except WheelweldError as error:
                errors.append(error)
    if errors:
        raise combined(errors)
    return dict(imported)


def require_pythons(targets: Iterable[Target]) -> None:
    """Raise unless this machine has the Python of each target of its platform."""
    for target in targets:
        if target.platform == host_platform():
            _python_for(target, [])


def _python_for(target: Target, wheels: Sequence[Distribution]) -> Python:
    cause = f"the wheels for {target} cannot be imported here"
    runnable = {"any", *platform_tags()}
    if any(runnable.isdisjoint(tag.platform for tag in wheel.tags) for wheel in wheels):
        raise WheelweldError(
            f"{cause}: this machine's C library is too old for them",
            fix="build the part on a system as new as the image, or in an older image",
        )
    try:
        return find_python(target.python)
    except WheelweldError as error:
        fix = f"put python{target.python} on PATH, or run `uv python install {target.python}`"
        raise WheelweldError(f"{cause}: {error.cause}", fix=fix) from error


def _install(
    environment: Environment, wheels: Sequence[Distribution], cuda: Cuda, *, at_floor: bool
) -> str:
    """Install `wheels`, and return the version of the bindings beside them."""
    bindings = f"cuda-bindings>={cuda.bindings_floor},<{cuda.major + 1}"
    if at_floor:
        # The floor itself may have no wheel for this Python; users then get the next release.
        lowest = ("--resolution=lowest-direct", "--only-binary=cuda-bindings")
        environment.install([bindings], *lowest, purpose=f"install {bindings}")
        bindings = f"cuda-bindings=={environment.installed()['cuda-bindings']}"
    wanted = [bindings, *(wheel_requirement(wheel.path, cuda.major) for wheel in wheels)]
    environment.install(wanted, purpose=f"install the release beside {bindings}")
    return environment.installed()["cuda-bindings"]
