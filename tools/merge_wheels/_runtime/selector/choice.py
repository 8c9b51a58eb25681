"""Which build to load, and why."""

import os

from .builds import LABEL_PREFIX, CudaBuild
from .machine import (
    driver_cuda,
    first_with,
    imported_bindings,
    installed_bindings,
    loaded_torch_cuda,
    major_of,
    release_of,
    torch_cuda,
    wheel_folders,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

OVERRIDE = "WHEELWELD_CUDA_MAJOR"
_OVERRIDE_ADVICE = "Unset it, or set it to one of those majors."


class Choice:
    def __init__(self, build: CudaBuild, reason: str, warning: str = "") -> None:
        self.build = build
        self.reason = reason  # what follows "because"
        self.warning = warning


def choose(builds: "dict[int, CudaBuild]") -> Choice:
    """Raises ImportError if no build may be loaded."""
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
    return _by_machine(builds)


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
    driver, torch = driver_cuda(), loaded_torch_cuda()
    if not _supports(driver, build) or major_of(torch) not in (None, build.major):
        from ._advice import mismatch

        choice.warning = mismatch(builds, choice, driver, torch)
    return choice


def _by_machine(builds: "dict[int, CudaBuild]") -> Choice:
    driver = driver_cuda()
    supported = [major for major in sorted(builds)[::-1] if _supports(driver, builds[major])]
    if not supported:
        from ._advice import mismatch

        choice = Choice(builds[min(builds)], "it is the oldest")
        choice.warning = mismatch(builds, choice, driver, None)
        return choice

    tried = []
    for major, reason in _wishes(supported):
        if major and major in supported and major not in tried:
            if _has_its_libraries(builds[major]):
                return Choice(builds[major], reason)
            tried.append(major)
    # The modules that link none of those libraries work. The others say what to install.
    return Choice(builds[tried[0]], "no build has all its libraries here, and it would suit best")


def _wishes(supported: "list[int]") -> "Iterator[tuple[int | None, str]]":
    """Majors with their reasons, the best first. Each look costs time, so none is made early."""
    torch = torch_cuda()
    yield major_of(torch), f"torch is built for CUDA {torch}"
    bindings = installed_bindings()
    yield major_of(bindings), f"cuda-bindings {bindings} is installed"
    for major in supported:
        yield major, "it is the newest that can run here"


def _supports(driver: "str | None", build: CudaBuild) -> bool:
    """A toolkit runs on any driver of its major. With no driver, no build is ruled out."""
    return (major_of(driver) or build.major) >= build.major


def _has_its_libraries(build: CudaBuild) -> bool:
    folders = list(wheel_folders(build.major)) if build.toolkit_libraries else []
    others = [name for name in build.linked() if not first_with(name, folders)]
    if not others:
        return True
    from ._libraries import locate

    return all(locate(name, build.major) for name in others)


def _refusal(builds: "dict[int, CudaBuild]", cause: str, *advice: str) -> ImportError:
    from ._advice import refusal

    return refusal(builds, cause, *advice)
