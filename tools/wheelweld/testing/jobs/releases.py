"""The releases that a job is held to, and whether what was loaded is what it asked for."""

from collections.abc import Iterator, Mapping

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelweld.matrix.builtin_rules import torch_cuda_version
from wheelweld.matrix.jobs import Job


def release_range(version: str) -> SpecifierSet:
    """What a job's `2.9.1`, `2.9` or `latest` admits."""
    if version == "latest":
        return SpecifierSet()
    return SpecifierSet(f"=={version}" if version.count(".") > 1 else f"=={version}.*")


def torch_fault(job: Job, version: str, cuda: str | None) -> str | None:
    """`version` and `cuda` are torch's `__version__` and `version.cuda`."""
    wanted = torch_cuda_version(job["TORCH_CUDA"])
    is_the_build = (cuda or None) == wanted
    if not job["TORCH_CUDA"]:  # any build for the job's major
        wanted = str(job.variant.major)
        is_the_build = (cuda or "").partition(".")[0] == wanted
    if admits(release_range(job["TORCH_VER"]), version) and is_the_build:
        return None
    return (
        f"the job asks for torch {job['TORCH_VER']} for {_build(wanted)}, "
        f"not {version} for {_build(cuda)}"
    )


def loading_faults(
    job: Job, bindings: SpecifierSet | None, loaded: Mapping[str, str]
) -> Iterator[str]:
    """`loaded` holds what the imported modules said of themselves."""
    if bindings and not admits(bindings, loaded["cuda-bindings"]):
        yield f"the job asks for cuda-bindings {bindings}, not {loaded['cuda-bindings']}"
    if job["TORCH_VER"] and (fault := torch_fault(job, loaded["torch"], loaded["torch-cuda"])):
        yield fault
    if wanted := numba_cuda_of(job):
        if not admits(release_range(wanted), loaded["numba-cuda"]):
            yield f"the job asks for numba-cuda {wanted}, not {loaded['numba-cuda']}"
        if "numba_cuda" not in loaded["numba.cuda"]:
            yield "numba.cuda is numba's own, not numba-cuda"


def numba_cuda_of(job: Job) -> str:
    """cuda-python's rows ask for numba-cuda through their mode."""
    return job["NUMBA_CUDA"] or ("latest" if job["MODE"] == "nightly-numba-cuda" else "")


def admits(wanted: SpecifierSet, version: str) -> bool:
    # Builds from source, conda's among them, call 2.9.1 "2.9.1a0+git1234" or "2.9.1.post300".
    return Version(version).base_version in wanted


def _build(cuda: str | None) -> str:
    return f"CUDA {cuda}" if cuda else "the CPU"
