"""The releases that a job is held to, and whether what was loaded is what it asked for."""

from collections.abc import Iterable, Iterator, Mapping

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import major_of
from wheelweld.matrix.laws import torch_cuda_version

_PATCHES = range(100)


def release_range(version: str) -> SpecifierSet:
    """What a job's `2.9.1`, `2.9` or `latest` admits."""
    if version == "latest":
        return SpecifierSet()
    return SpecifierSet(f"=={version}" if version.count(".") > 1 else f"=={version}.*")


def bindings_range(job: Job, floor: str | None, torch_pin: SpecifierSet | None) -> SpecifierSet:
    """The cuda-bindings that the job may have. `BINDINGS: floor` takes the oldest of them.

    By default they are of the toolkit's minor, unless the floor or torch's pin forbids that.
    """
    cuda = Version(job["CUDA_VER"])
    allowed = SpecifierSet(f">={floor or cuda.major},<{cuda.major + 1}") & (torch_pin or "")
    if job["BINDINGS"] != "minor":
        return allowed
    # Where the row's own minor is forbidden, the nearest that is not.
    for minor in sorted(range(100), key=lambda minor: abs(minor - cuda.minor)):
        if any(f"{cuda.major}.{minor}.{patch}" in allowed for patch in _PATCHES):
            return allowed & f"=={cuda.major}.{minor}.*"
    return allowed


def pin_on(requirements: Iterable[Requirement], *prefixes: str) -> SpecifierSet | None:
    """What `requirements` ask, on this platform, of a project whose name starts like that."""
    for requirement in requirements:
        applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if applies and canonicalize_name(requirement.name).startswith(prefixes):
            return requirement.specifier
    return None


def torch_fault(job: Job, version: str, cuda: str | None) -> str | None:
    """`version` and `cuda` are torch's `__version__` and `version.cuda`."""
    wanted = torch_cuda_version(job["TORCH_CUDA"])
    if admits(release_range(job["TORCH_VER"]), version) and cuda == wanted:
        return None
    return (
        f"the job asks for torch {job['TORCH_VER']} for {_build(wanted)}, "
        f"not {version} for {_build(cuda)}"
    )


def loading_faults(
    job: Job, bindings: SpecifierSet, loaded: Mapping[str, str | None]
) -> Iterator[str]:
    """`loaded` holds what the imported modules said of themselves."""
    version = str(loaded["cuda-bindings"])
    if major_of(version) != major_of(job["CUDA_VER"]) or not admits(bindings, version):
        yield f"the job asks for cuda-bindings {bindings}, not {version}"
    if job["TORCH_VER"] and (fault := torch_fault(job, str(loaded["torch"]), loaded["torch-cuda"])):
        yield fault
    numba = str(loaded.get("numba-cuda"))
    if (wanted := numba_cuda_of(job)) and not admits(release_range(wanted), numba):
        yield f"the job asks for numba-cuda {wanted}, not {numba}"


def numba_cuda_of(job: Job) -> str:
    """cuda-python's rows ask for numba-cuda through their mode."""
    return job["NUMBA_CUDA"] or ("latest" if job["MODE"] == "nightly-numba-cuda" else "")


def admits(wanted: SpecifierSet, version: str) -> bool:
    # Builds from source, conda's among them, call 2.9.1 "2.9.1a0+git1234" or "2.9.1.post300".
    return Version(version).base_version in wanted


def _build(cuda: str | None) -> str:
    return f"CUDA {cuda}" if cuda else "the CPU"
