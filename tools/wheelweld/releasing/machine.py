"""Which targets this machine can build and import."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from wheelweld.config.platforms import Platform, host_platform
from wheelweld.config.project import Project
from wheelweld.config.settings import CIBUILDWHEEL, SYSROOT
from wheelweld.config.targets import Target
from wheelweld.cuda.gpus import release_of
from wheelweld.cuda.msvc import FIRST_TOOLKIT_FOR_VS_2026
from wheelweld.environments.pythons import Python, find_python
from wheelweld.errors import WheelweldError, combined
from wheelweld.process import quote
from wheelweld.releasing.release_spec import ReleaseSpec
from wheelweld.sources.components import components_of

_EMULATORS = Path("/proc/sys/fs/binfmt_misc")
_RUNNER_WITH_VS_2022 = "windows-2022"


def within_reach(spec: ReleaseSpec) -> list[Target]:
    """Those of its targets that can be compiled here; at least one."""
    here = host_platform()
    reached, errors = [], []
    for target in spec.targets:
        try:
            if spec.builders_of(target) == {SYSROOT}:
                pass  # which fetches all that it needs
            elif target.platform == here:
                python_of(target)
            elif not _is_emulated(target.platform):
                raise _elsewhere([target.platform])
            reached.append(target)
        except WheelweldError as error:
            errors.append(error)
    if errors and not reached:
        raise combined(errors)
    return reached


def require_system(targets: Iterable[Target]) -> None:
    """Another processor is left to the builder: a container engine may well emulate it."""
    if others := {t.platform for t in targets if t.platform.os != host_platform().os}:
        raise _elsewhere(others)


def python_of(target: Target) -> Python:
    try:
        return find_python(target.python)
    except WheelweldError as error:
        raise WheelweldError(
            f"the wheels for {target} cannot be imported here: {error.cause}",
            fix=f"put python{target.python} on PATH, or run `uv python install {target.python}`",
        ) from error


def runner_for(project: Project, platform: Platform) -> str:
    """GitHub's runner for the platform's parts: on Windows, one whose compiler nvcc takes."""
    if platform.os == "windows":
        for package in project.packages:
            toolkits = (release_of(c.toolkit) for c in package.majors_among(project.versions.cuda))
            is_old = any(toolkit < FIRST_TOOLKIT_FOR_VS_2026 for toolkit in toolkits)
            if is_old and "nvcc" in components_of(package):
                return _RUNNER_WITH_VS_2022
    return platform.runner


def commands_for(missing: Sequence[Target], spec: ReleaseSpec) -> Iterator[str]:
    """What builds the parts that are `missing`, one command for each platform."""
    for platform in dict.fromkeys(target.platform for target in missing):
        pythons = [target.python for target in missing if target.platform == platform]
        command = ["wheelweld", "release", "--platform", platform.name, "--python", *pythons]
        if spec.builder == CIBUILDWHEEL and platform.os == "linux":  # or the default would serve
            command += ["--builder", CIBUILDWHEEL]
        if len(spec.tags) == 1:
            command += ["--tag", spec.tags[0].name]
        yield quote(command)


def _is_emulated(platform: Platform) -> bool:
    same_system = platform.os == host_platform().os
    return same_system and (_EMULATORS / f"qemu-{platform.machine}").exists()


def _elsewhere(platforms: Iterable[Platform]) -> WheelweldError:
    names, here = " and ".join(sorted(p.name for p in platforms)), host_platform().name
    return WheelweldError(
        f"the wheels for {names} cannot be built on {here}",
        fix="build a part on each system with `wheelweld release --platform P`, "
        "then run `wheelweld release --join DIR`",
    )
