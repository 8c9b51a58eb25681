"""Refusing a build that would look right and be wrong."""

import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from wheelweld import process
from wheelweld.building.binaries import cached_binaries
from wheelweld.building.builder import Artifact, BuildRequest, ToolsUsed
from wheelweld.building.spec import CachePolicy
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.errors import WheelweldError
from wheelweld.sources.kernels import must_ship_kernels
from wheelweld.sources.listing import is_built

_BINARY = re.compile(r"\.(so(\.\d+)*|pyd|dll)$")
_NO_COMPILE_SEEN = (
    "the wheel has binaries, but no compiler was seen to run: "
    "the headers that they were compiled against are not checked"
)
_NO_KERNELS = (
    "the wheel has no kernels, though the package has .cu files and nvcc was there: "
    "the build may leave them out on a machine with no GPU"
)


def inspect(request: BuildRequest, artifact: Artifact, policy: CachePolicy) -> list[str]:
    """Raise if the artifact is wrong. Returns the warnings that a new one deserves."""
    if request.spec.kind == "sdist":
        return []
    if request.toolkit:
        _check_releases(request.toolkit, artifact.tools_used)
    with zipfile.ZipFile(artifact.path) as archive:
        members = [Path(name) for name in archive.namelist() if ".dist-info/" not in name]
    if request.toolkit and not members:
        raise WheelweldError(
            f"{request.label} built a wheel with nothing in it",
            file=request.spec.package.pyproject_file,
        )
    if not artifact.reason:
        return []
    warnings = []
    if has_untracked_binaries(artifact.path, artifact.tools_used):
        warnings.append(_NO_COMPILE_SEEN)
    if request.kernels and _lacks_kernels(request, artifact.path, policy):
        warnings.append(_NO_KERNELS)
    return warnings


def has_untracked_binaries(wheel: Path, tools_used: ToolsUsed) -> bool:
    if wheel.suffix != ".whl" or tools_used.ran_compiler:
        return False
    with zipfile.ZipFile(wheel) as archive:
        return any(map(_BINARY.search, archive.namelist()))


def check_nvcc(request: BuildRequest, variables: Mapping[str, str]) -> None:
    """nvcc brings its own headers and runtime, whatever CUDA_PATH says."""
    package, toolkit = request.snapshot.package, request.toolkit
    kernels = (name for name in request.snapshot.files if name.endswith(".cu"))
    uses_nvcc = any(is_built(package.path, package.path / name) for name in kernels)
    nvcc = shutil.which(variables.get("CUDACXX", "nvcc"), path=variables["PATH"])
    if toolkit and uses_nvcc and nvcc:
        release = re.search(r"release (\d+)\.", process.run([nvcc, "--version"]))
        if release and int(release[1]) != toolkit.major:
            raise WheelweldError(
                f"{request.label} has .cu files, and {nvcc} is of CUDA {release[1]}",
                fix=f"set CUDA_PATH to a CUDA {toolkit.major} toolkit, or take that nvcc off PATH",
            )


def _lacks_kernels(request: BuildRequest, wheel: Path, policy: CachePolicy) -> bool:
    if any(binary.fatbins for binary in cached_binaries(request.spec, wheel, policy).values()):
        return False
    from wheelweld.checking.archive import open_archive  # its readers are slow to import
    from wheelweld.checking.rules.kernels import holds_kernels

    with open_archive(wheel) as archive:
        return not holds_kernels(archive) and must_ship_kernels(request.spec.package)


def _check_releases(toolkit: Toolkit, tools_used: ToolsUsed) -> None:
    """Another toolkit, or other bindings, may have been put ahead of ours on a search path."""
    for file, release in sorted(tools_used.releases.items()):
        known = release.split(".")[:2]  # a library may tell only its major
        if known != toolkit.version.split(".")[: len(known)]:
            raise WheelweldError(
                f"the CUDA {toolkit.version} build used {file}, of CUDA {release}",
                fix="take that folder out of the build's flags, and use CUDA_PATH in its place",
            )
