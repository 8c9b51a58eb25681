"""Holding the builds to the installed torch. Only a wheel that depends on its release has this."""

from __future__ import annotations

import sys

from . import major_of, pointing_to_report, release_of, torch_cuda, torch_setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import CudaBuild


def torch_version() -> str | None:
    if version := torch_setting("__version__"):
        return version
    from importlib import metadata

    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return getattr(sys.modules.get("torch"), "__version__", None)


def builds_for_torch(builds: list[CudaBuild]) -> list[CudaBuild]:
    """Those that may be loaded beside the installed torch, which are one at most for each major."""
    version, major = torch_version(), major_of(torch_cuda())
    abi = _abi_of(version) if version and not torch_setting("hip") else None

    def fits(build: CudaBuild) -> bool:
        is_of_its_cuda = major == build.major if major else not build.links_torch_cuda
        return not build.torch or (build.torch == abi and is_of_its_cuda)

    of_its_major = [build for build in builds if build.major == major]
    if not any(map(fits, of_its_major or builds)):
        raise _refusal(builds, version)
    return list(filter(fits, builds))


def require_floor(build: CudaBuild) -> None:
    """Where there is no torch, the modules that do without one still import."""
    version = torch_version()
    if version and release_of(version) < release_of(build.torch_floor):
        from ._advice import command_for

        message = (
            f"The CUDA {build.major} build of {build.project} needs torch {build.torch_floor} or "
            f"newer, but {version} is installed. Run:\n"
            f"  {command_for([f'torch>={build.torch_floor}'])}"
        )
        raise ImportError(pointing_to_report(message))


def _abi_of(version: str) -> str:
    """A release's patches share one. A nightly build or a release candidate has its own."""
    public = version.partition("+")[0].partition(".post")[0]
    return ".".join(public.split(".")[:2]) if public.replace(".", "").isdigit() else public


def _refusal(builds: list[CudaBuild], version: str | None) -> ImportError:
    from ._advice import command_for

    served = ", ".join(f"{b.torch} (CUDA {b.major})" for b in builds if b.torch)
    if version is None:
        found = "torch is not installed"
    elif torch_setting("hip"):
        found = f"torch {version} is for ROCm"
    else:
        cuda = torch_cuda()
        found = f"the installed torch is {version} ({f'CUDA {cuda}' if cuda else 'no CUDA'})"
    message = (
        f"{builds[0].project} has builds for torch {served}, but {found}. Install one of those"
    )
    # An installer would take another build of the installed release for the one that is asked for.
    releases = [b.torch for b in builds if b.torch_is_on_pypi and b.torch != _abi_of(version or "")]
    cure = f", as with:\n  {command_for([f'torch=={releases[-1]}.*'])}" if releases else "."
    return ImportError(pointing_to_report(message + cure))
