"""What makes a job impossible, whatever the matrix file says."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.versions import Versions
from wheelweld.matrix.keys import ABSENT, major_of
from wheelweld.matrix.rules import Axes, BuiltinRule

T = TypeVar("T")

# By CUDA major. A later major than these is held to the last entry.
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
_OLDEST_CAPABILITY = {11: (3, 5), 12: (5, 0), 13: (7, 5)}

# The GPUs that some major has dropped.
_CAPABILITIES = {
    "k20|k40": (3, 5),
    "k80": (3, 7),
    "m10": (5, 0),
    "m4|m6|m40|m60|gtx9[5-8]0(ti)?": (5, 2),
    "g?p100": (6, 0),
    "p4|p6|p40|p[1-6]000|gtx10[5-8]0(ti)?|titanxp": (6, 1),
    "g?v100s?|titanv": (7, 0),
}


def driver_fault(driver: str, cuda: str) -> str | None:
    oldest = _of_major(_OLDEST_DRIVER, cuda)
    if driver[:1].isdigit() and major_of(driver) < oldest:
        return f"driver {driver} is too old for CUDA {cuda}, which needs {oldest} or newer"
    return None


def capability_fault(gpu: str, capability: tuple[int, int], cuda: str) -> str | None:
    oldest = _of_major(_OLDEST_CAPABILITY, cuda)
    if capability < oldest:
        return (
            f"CUDA {major_of(cuda)} has dropped the GPU {gpu}: its compute capability is "
            "{}.{}, and {}.{} is needed".format(*capability, *oldest)
        )
    return None


def torch_cuda_version(build: str) -> str | None:
    """cu126 is built for 12.6."""
    return f"{build[2:-1]}.{build[-1]}" if build.startswith("cu") else None


def _of_major(table: Mapping[int, T], cuda: str) -> T:
    return table[max(min(major_of(cuda), max(table)), min(table))]


def _is_windows(platform: str) -> bool:
    return PLATFORMS[platform].os == "windows"


def _dropped_gpu(gpu: str, cuda: str) -> str | None:
    for models, capability in _CAPABILITIES.items():
        if re.search(rf"(^|[-_.]|tesla)({models})($|[-_.])", gpu):
            return capability_fault(gpu, capability, cuda)
    return None


def _torch_major(build: str, cuda: str) -> str | None:
    built_for = torch_cuda_version(build)
    if built_for and major_of(built_for) != major_of(cuda):
        return f"torch's {build} build is for CUDA {major_of(built_for)}, but CUDA_VER is {cuda}"
    return None


def _torch_build(version: str, build: str) -> str | None:
    if bool(version) != bool(build):
        return "TORCH_VER and TORCH_CUDA (cpu, or a build such as cu130) must be given together"
    return None


def _driver_mode(platform: str, mode: str) -> str | None:
    if mode and not _is_windows(platform):
        return f"DRIVER_MODE {mode} is a Windows driver mode, but the platform is {platform}"
    return None


def _wsl(platform: str, flavor: str) -> str | None:
    if flavor == "wsl" and _is_windows(platform):
        return f"FLAVOR wsl runs Linux wheels, but the platform is {platform}"
    return None


def _needs_gpu(key: str) -> BuiltinRule:
    def judge(gpu: str, value: str) -> str | None:
        return f"{key} is {value}, but the job has no GPU" if value and not gpu else None

    return BuiltinRule(("GPU", key), judge)


def _built(
    key: str, what: str, built: Collection[str], file: str, part: Callable[[str], str] = str
) -> BuiltinRule:
    def judge(value: str) -> str | None:
        if built and part(value) not in built:
            return f"{file} does not build {what} {part(value)}, only {', '.join(built)}"
        return None

    return BuiltinRule((key,), judge)


def builtin_rules(versions: Versions | None) -> Iterator[BuiltinRule]:
    yield BuiltinRule(("TORCH_CUDA", "CUDA_VER"), _torch_major)
    yield BuiltinRule(("TORCH_VER", "TORCH_CUDA"), _torch_build)
    yield BuiltinRule(("GPU", "CUDA_VER"), _dropped_gpu)
    yield BuiltinRule(("DRIVER", "CUDA_VER"), driver_fault)
    yield BuiltinRule(("PLATFORM", "DRIVER_MODE"), _driver_mode)
    yield BuiltinRule(("PLATFORM", "FLAVOR"), _wsl)
    yield from map(_needs_gpu, ("GPU_COUNT", "DRIVER", "DRIVER_MODE"))
    if versions and versions.file:
        file, majors = versions.file.name, [str(cuda.major) for cuda in versions.cuda]
        yield _built("PLATFORM", "the platform", versions.platforms, file)
        yield _built("PY_VER", "Python", versions.pythons, file)
        yield _built("CUDA_VER", "CUDA", majors, file, lambda cuda: str(major_of(cuda)))


def _mode_is_set(platform: str, gpu: str, mode: str) -> str | None:
    return "DRIVER_MODE is missing" if _is_windows(platform) and gpu and not mode else None


def _is_set_with_gpu(gpu: str, value: str) -> str | None:
    return "GPU_COUNT or DRIVER is missing" if gpu and not value else None


def where_they_apply(axes: Axes) -> tuple[dict[str, tuple[str, ...]], list[BuiltinRule]]:
    """Let jobs leave out the axes that mean nothing to them, as DRIVER_MODE on Linux.

    Returns the axes with ABSENT added, and the rules that keep it out of the other jobs.
    """
    widened = {key: tuple(values) for key, values in axes.items()}
    needed = []
    for key, rule in {
        "GPU_COUNT": BuiltinRule(("GPU", "GPU_COUNT"), _is_set_with_gpu),
        "DRIVER": BuiltinRule(("GPU", "DRIVER"), _is_set_with_gpu),
        "DRIVER_MODE": BuiltinRule(("PLATFORM", "GPU", "DRIVER_MODE"), _mode_is_set),
        "TORCH_CUDA": BuiltinRule(("TORCH_VER", "TORCH_CUDA"), _torch_build),
    }.items():
        if key in axes and ABSENT not in axes[key]:
            widened[key] += (ABSENT,)
            needed.append(rule)
    return widened, needed
