"""What makes a job impossible, whatever the matrix file says."""

from collections.abc import Callable, Collection, Iterator

from merge_wheels import Variant
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.versions import Versions
from wheelweld.cuda import gpus
from wheelweld.matrix.keys import ABSENT, major_of
from wheelweld.matrix.rules import Axes, BuiltinRule


def driver_fault(driver: str, cuda: str) -> str | None:
    oldest = gpus.oldest_driver(major_of(cuda))
    if driver[:1].isdigit() and major_of(driver) < oldest:
        return f"driver {driver} is too old for CUDA {cuda}, which needs {oldest} or newer"
    return None


def capability_fault(gpu: str, capability: tuple[int, int], cuda: str) -> str | None:
    oldest = min(gpus.compiled_by(gpus.release_of(cuda)), default=capability)
    if capability < oldest:
        return (
            f"CUDA {major_of(cuda)} has dropped the GPU {gpu}: its compute capability is "
            "{}.{}, and {}.{} is needed".format(*capability, *oldest)
        )
    return None


def torch_cuda_version(build: str) -> str | None:
    """cu126 is built for 12.6."""
    return f"{build[2:-1]}.{build[-1]}" if build.startswith("cu") else None


def _is_windows(platform: str) -> bool:
    return PLATFORMS[platform].os == "windows"


def _toolkit_has_code(gpu: str, cuda: str) -> str | None:
    if capability := gpus.capability_of(gpu):
        too_old = capability_fault(gpu, capability, cuda)
        return too_old or _too_new(gpu, capability, cuda, f"CUDA {cuda}")
    return None


def _torch_has_code(gpu: str, version: str, build: str) -> str | None:
    capability, cuda = gpus.capability_of(gpu), torch_cuda_version(build)
    if not (capability and cuda and version):
        return None
    torch = (99, 0) if version == "latest" else gpus.release_of(version)
    if capability < (oldest := gpus.oldest_of_torch(gpus.release_of(cuda), torch)):
        return (
            f"the {build} build of torch {version} has no code for the GPU {gpu}: its compute "
            "capability is {}.{}, and {}.{} is needed".format(*capability, *oldest)
        )
    return _too_new(gpu, capability, cuda, f"torch's {build} build")


def _too_new(gpu: str, capability: gpus.Capability, cuda: str, what: str) -> str | None:
    first = gpus.first_toolkit_with_code(capability)
    if first and gpus.release_of(cuda) < first:
        return f"{what} has no code for the GPU {gpu}, which needs CUDA {first[0]}.{first[1]}"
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


def _torch_build_or_listed(versions: Versions) -> BuiltinRule:
    """A release that the versions file lists needs no TORCH_CUDA: it is found as for the build."""
    listed = {variant for cuda in versions.cuda for variant in cuda.torch_variants}

    def judge(version: str, cuda: str, build: str) -> str | None:
        is_listed = Variant.for_torch(major_of(cuda), version) in listed
        return None if is_listed else _torch_build(version, build)

    return BuiltinRule(("TORCH_VER", "CUDA_VER", "TORCH_CUDA"), judge)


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
    if versions and any(cuda.torch for cuda in versions.cuda):
        yield _torch_build_or_listed(versions)
    else:
        yield BuiltinRule(("TORCH_VER", "TORCH_CUDA"), _torch_build)
    yield BuiltinRule(("GPU", "CUDA_VER"), _toolkit_has_code)
    yield BuiltinRule(("GPU", "TORCH_VER", "TORCH_CUDA"), _torch_has_code)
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
