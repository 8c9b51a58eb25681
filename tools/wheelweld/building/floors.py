"""A build's floor: the stated one, or torch's pin if the build imports beside it, or its minor."""

from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from merge_wheels import Stamp, merge, stamp_wheel
from wheelweld import memos
from wheelweld.building.builder import BuildRequest
from wheelweld.building.spec import Options
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Project
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.cuda.bindings import install_oldest_bindings, torchs_pin
from wheelweld.environments.cache import cache_folder, locked
from wheelweld.environments.imports import try_imports
from wheelweld.environments.pythons import Python, find_python
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.uv import UnresolvableError, resolver_settings
from wheelweld.environments.virtual import pinned_by_file, temporary_environment
from wheelweld.errors import WheelweldError
from wheelweld.files import sha256, write_text
from wheelweld.wheels import merger_errors, modules_in


def settle_floor(
    project: Project,
    request: BuildRequest,
    stamp: Stamp,
    wheel: Path,
    options: Options,
    progress: Progress,
) -> tuple[Stamp, list[str]]:
    """`stamp` with its final floor, and what the user should be told of that."""
    assert request.cuda
    if stamp.bindings_floor is None or request.spec.package.is_the_bindings:
        return stamp, []
    if request.cuda.floor:
        _require_release(project, request, stamp)
        return stamp, []
    floor, reason = _find(request, stamp, wheel, options, progress)
    note = f"the bindings floor of {stamp.variant} is {floor}, {reason}"
    return replace(stamp, bindings_floor=floor), [note]


def _require_release(project: Project, request: BuildRequest, stamp: Stamp) -> None:
    """Refuse a stated floor that no release of cuda-bindings meets."""
    floor = stamp.bindings_floor
    if not floor or (stamp.bindings and Version(floor) <= Version(stamp.bindings)):
        return
    from wheelweld.environments.downloads import resolve

    wanted = f"cuda-bindings>={floor},<{stamp.cuda_major + 1}"
    target = request.spec.target or Target(host_platform(), request.spec.python)
    try:
        resolve([wanted], target, "--no-deps", purpose=f"find {wanted}")
    except UnresolvableError as error:
        built_with = f"; the build has {stamp.bindings}" if stamp.bindings else ""
        raise WheelweldError(
            f"no release of cuda-bindings for {target} meets the floor {floor}{built_with}",
            fix=f"lower the bindings-floor of CUDA {stamp.cuda_major}, or remove it",
            file=project.versions.file,
        ) from error


def _find(
    request: BuildRequest, stamp: Stamp, wheel: Path, options: Options, progress: Progress
) -> tuple[str, str]:
    """The floor and its reason. `stamp` has the toolkit's minor, and `wheel` no stamp yet."""
    assert stamp.bindings_floor
    minor = stamp.bindings_floor
    pin = torchs_pin(stamp.cuda_major, stamp.toolkit)
    if pin is None or Version(pin) > Version(stamp.bindings or pin):
        return (minor, "the toolkit's minor, as torch pins no bindings that are as old")
    if Version(pin) >= Version(minor):
        return (pin, "which torch pins, and which is of the toolkit's minor")
    if request.dev:
        return (minor, f"the toolkit's minor, as --dev does not try {pin}, which torch pins")
    try:
        obstacle = _cached_obstacle(
            request, replace(stamp, bindings_floor=pin), wheel, options, progress
        )
    except WheelweldError as error:
        obstacle = error.cause.partition("\n")[0].removesuffix(":")
    if obstacle:
        return (minor, f"the toolkit's minor. Beside {pin}, which torch pins, {obstacle}")
    return (pin, "which torch pins, as every module imports beside it")


def _cached_obstacle(
    request: BuildRequest, stamp: Stamp, wheel: Path, options: Options, progress: Progress
) -> str:
    """A trial is repeated only when something that it saw has changed."""
    spec = request.spec
    if spec.platform not in (None, host_platform()):
        return f"a wheel for {spec.target} cannot be tried on this machine"
    chosen = [python for python in options.pythons if python.version == spec.python]
    python = chosen[0] if chosen else find_python(spec.python)

    def trial() -> str:
        with progress.task(f"{spec.label}: import beside cuda-bindings {stamp.bindings_floor}"):
            return _obstacle(request, stamp, wheel, python)

    if not options.cache.enabled:
        return trial()
    wheels = [sha256(file) for file in (wheel, *request.sibling_wheels)]
    skipped = spec.package.settings.skip_imports
    key = memos.cache_key(wheels, stamp.bindings_floor, skipped, python.build, resolver_settings())
    entry = cache_folder("floors") / memos.cache_key(spec.package.path, spec.label, spec.python)
    with locked(entry):
        obstacle = memos.load(entry / "trial.json", lambda by_key: str(by_key[key]))
        if obstacle is None or not options.cache.results:
            obstacle = trial()
            memos.save(entry / "trial.json", {key: obstacle})
    return obstacle


def _obstacle(request: BuildRequest, stamp: Stamp, wheel: Path, python: Python) -> str:
    """What keeps the wheel from working beside the stamp's floor. Empty if nothing does."""
    major = stamp.cuda_major
    with scratch_folder() as folder, temporary_environment(python) as environment:
        with merger_errors():  # merged, so that the selector loads the libraries that it links
            merged = merge([stamp_wheel(wheel, stamp, folder / "stamped")], folder).wheel
        siblings = folder / "siblings.txt"
        write_text(siblings, "".join(f"{pinned_by_file(w)}\n" for w in request.sibling_wheels))
        try:
            allowed = f"cuda-bindings>={stamp.bindings_floor},<{major + 1}"
            bindings = install_oldest_bindings(environment, allowed)
            wanted = [bindings, pinned_by_file(merged, [stamp.variant.label])]
            environment.install(wanted, "--constraint", siblings.as_uri(), purpose="install it")
        except UnresolvableError:
            return "its requirements cannot be installed"
        modules = modules_in(merged, stamp.variant, request.spec.package.settings.skip_imports)
        done = try_imports(environment, modules, "it", "there", WHEELWELD_CUDA_MAJOR=str(major))
    failures = (f"{name} does not import: {error}" for name, error in done.failures.items())
    return next(failures, "").partition("\n")[0]
