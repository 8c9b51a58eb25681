"""Which build to load, and why."""

import os
import sys

from .builds import LABEL_PREFIX, CudaBuild
from .machine import (
    driver_cuda,
    first_with,
    has_open_kernel_module,
    imported_bindings,
    installed_bindings,
    installed_toolkit,
    loaded_torch_cuda,
    major_of,
    release_of,
    torch_cuda,
    wheel_folders,
)
from .peers import another_needs_bindings, chosen_by_another

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

OVERRIDE = "WHEELWELD_CUDA_MAJOR"
_OVERRIDE_ADVICE = "Unset it, or set it to one of those majors."
# The oldest GPU that CUDA 13 has code for. Of the drivers that report CUDA 13, only the one for
# 13.0 still drives older GPUs, so with any other the GPUs are not asked, which takes time.
_OLDEST_GPU_OF_13, _LAST_DRIVER_OF_OLD_GPUS = (7, 5), "13.0"


class Choice:
    warning = ""
    warning_for_torch = ""  # due when torch is imported

    def __init__(self, build: CudaBuild, reason: str) -> None:
        self.build = build
        self.reason = reason  # what follows "because"


class Hardware:
    """The driver and the GPUs. With no driver, or no answer, no build is ruled out."""

    def __init__(self) -> None:
        self.driver = driver_cuda()
        self._gpus: list[tuple[int, int]] | None = None

    def supports(self, major: int) -> bool:
        """A toolkit runs on any driver of its major. One GPU that it has code for is enough."""
        too_old = self.gpus_too_old_for(major)
        has_gpu = not too_old or too_old != self._gpus
        return (major_of(self.driver) or major) >= major and has_gpu

    def gpus_too_old_for(self, major: int) -> "list[tuple[int, int]]":
        """Their compute capabilities."""
        if major < 13 or self.driver != _LAST_DRIVER_OF_OLD_GPUS:
            return []
        if self._gpus is None and not has_open_kernel_module():
            from ._gpus import compute_capabilities

            self._gpus = compute_capabilities()
        return [gpu for gpu in self._gpus or () if gpu < _OLDEST_GPU_OF_13]


def choose(candidates: "list[CudaBuild]") -> Choice:
    """Raises ImportError if no build may be loaded."""
    if candidates[0].wheel:
        from ._split import installed_builds

        candidates = installed_builds(candidates)
    if any(build.torch for build in candidates):
        from ._torch import builds_for_torch

        candidates = builds_for_torch(candidates)
    builds, other = {build.major: build for build in candidates}, chosen_by_another()
    choice = _choose(builds, other)
    if choice.build.torch_floor:
        from ._torch import require_floor

        require_floor(choice.build)
    if other and other.major != choice.build.major:
        from ._advice import two_majors

        choice.warning = two_majors(builds, choice, other)
    return choice


def _choose(builds: "dict[int, CudaBuild]", other: "CudaBuild | None") -> Choice:
    override = os.environ.get(OVERRIDE, "").strip()
    asked = major_of(override.removeprefix(LABEL_PREFIX))
    if override and asked is None:
        raise _refusal(builds, f"{OVERRIDE}={override} names no CUDA major", _OVERRIDE_ADVICE)
    version = _required_bindings(builds) if builds[max(builds)].floor else None
    if version is not None:
        return _by_bindings(builds, version, asked)
    if asked is not None:
        if asked not in builds:
            raise _refusal(builds, f"{OVERRIDE} asks for CUDA {asked}", _OVERRIDE_ADVICE)
        return Choice(builds[asked], f"{OVERRIDE} asks for it")
    if builds[max(builds)].floor:
        from ._advice import no_bindings

        raise no_bindings(builds, None)
    if (build := builds.get(major_of(torch_cuda()) or 0)) and build.torch:
        reason = f"torch {build.torch} for CUDA {torch_cuda()} is installed"
        return _with_warnings(builds, Choice(build, reason), Hardware())
    return _by_machine(builds, other)


def _required_bindings(builds: "dict[int, CudaBuild]") -> "str | None":
    try:
        return imported_bindings()
    except Exception as error:
        from ._advice import no_bindings

        raise no_bindings(builds, error) from error


def _by_bindings(builds: "dict[int, CudaBuild]", version: str, asked: "int | None") -> Choice:
    build = builds.get(major_of(version) or 0)
    if build is None:
        raise _refusal(builds, f"the installed cuda-bindings is {version}")
    if asked not in (None, build.major):
        cause = f"{OVERRIDE}={asked} contradicts the installed cuda-bindings {version}"
        raise _refusal(builds, cause, "Unset it, or install cuda-bindings to match:")
    if release_of(version) < release_of(build.floor):
        from ._advice import below_floor

        raise below_floor(build, version)

    choice = Choice(build, f"cuda-bindings {version} is installed")
    return _with_warnings(builds, choice, Hardware())


def _by_machine(builds: "dict[int, CudaBuild]", other: "CudaBuild | None") -> Choice:
    hardware, tried = Hardware(), []
    for major, reason in _wishes(builds, other, hardware):
        if major and major in builds and major not in tried and hardware.supports(major):
            if _has_its_libraries(builds[major]):
                return _with_warnings(builds, Choice(builds[major], reason), hardware)
            tried.append(major)
    if not tried:
        return _with_warnings(builds, Choice(builds[min(builds)], "it is the oldest"), hardware)
    # The modules that link none of those libraries work. The others say what to install.
    return Choice(builds[tried[0]], "no build has all its libraries here, and it would suit best")


def _wishes(
    builds: "dict[int, CudaBuild]", other: "CudaBuild | None", hardware: Hardware
) -> "Iterator[tuple[int | None, str]]":
    """Majors with their reasons, the best first. Each look costs time, so none is made early."""
    torch, are_imported = torch_cuda(), "cuda.bindings" in sys.modules
    is_tied_to_torch = torch and builds[max(builds)].links_torch
    if other and not is_tied_to_torch:
        yield other.major, f"{other.project} has loaded that major"
    bindings = installed_bindings()
    are_at_odds = torch and bindings and major_of(torch) != major_of(bindings)
    if are_at_odds and not is_tied_to_torch and (are_imported or another_needs_bindings()):
        yield major_of(bindings), f"cuda-bindings {bindings} is in use"
    yield major_of(torch), f"torch is built for CUDA {torch}"
    yield major_of(bindings), f"cuda-bindings {bindings} is installed"
    toolkit = installed_toolkit()
    yield major_of(toolkit), f"cuda-toolkit {toolkit} is installed"
    for major in sorted(builds, reverse=True):
        if not hardware.gpus_too_old_for(major):
            yield major, "it is the newest that can run here"
    for major in sorted(builds, reverse=True):
        yield major, "it is the newest that can run on some of the GPUs"


def _with_warnings(builds: "dict[int, CudaBuild]", choice: Choice, hardware: Hardware) -> Choice:
    major, torch = choice.build.major, torch_cuda()
    if not hardware.supports(major):
        from ._advice import unsupported

        choice.warning = unsupported(builds, choice, hardware)
    # Where it is torch that cannot run here, torch says so itself.
    elif major_of(torch) not in (None, major) and hardware.supports(major_of(torch) or major):
        from ._advice import other_torch

        warning = other_torch(builds, choice, str(torch))
        if loaded_torch_cuda():
            choice.warning = warning
        else:
            choice.warning_for_torch = warning
    return choice


def _has_its_libraries(build: CudaBuild) -> bool:
    folders = list(wheel_folders(build.major)) if build.toolkit_libraries else []
    others = [name for name in build.linked() if not first_with(name, folders)]
    if not others:
        return True
    from ._libraries import locate

    return all(locate(name, build) for name in others)


def _refusal(builds: "dict[int, CudaBuild]", cause: str, *advice: str) -> ImportError:
    from ._advice import refusal

    return refusal(builds, cause, *advice)
