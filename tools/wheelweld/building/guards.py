"""Refusing a build that would look right and be wrong."""

import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from wheelweld import process
from wheelweld.building.builder import Artifact, Request
from wheelweld.building.toolchain import Toolchain
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.errors import WheelweldError
from wheelweld.sources.kernels import must_ship_kernels
from wheelweld.sources.listing import ignored_files, is_built

_BINARY = re.compile(r"\.(so(\.\d+)*|pyd|dll)$")
_NO_COMPILE_SEEN = (
    "the wheel has binaries, but no call of gcc, clang or nvcc was seen: "
    "it is never reused, and what it was compiled against is not checked"
)
_NO_KERNELS = (
    "the wheel has no kernels, though the package has .cu files and nvcc was there: "
    "the build may leave them out on a machine with no GPU"
)


def inspect(request: Request, artifact: Artifact) -> list[str]:
    """Raise if the artifact is wrong. Returns the warnings that a new one deserves."""
    if request.spec.kind == "sdist":
        return []
    _check_purity(request, artifact.path)
    if request.toolkit:
        _check_releases(request.toolkit, artifact.toolchain)
    with zipfile.ZipFile(artifact.path) as archive:
        members = [Path(name) for name in archive.namelist() if ".dist-info/" not in name]
    if request.toolkit and not members:
        raise WheelweldError(
            f"{request.label} built a wheel with nothing in it",
            fix="if its code is outside its folder, list that under `extra-inputs`",
            file=request.spec.package.pyproject_file,
        )
    if not artifact.reason:
        return []
    unseen = [_NO_COMPILE_SEEN] * was_compiled_unseen(artifact.path, artifact.toolchain)
    skipped = [_NO_KERNELS] * bool(request.kernels and _lacks_kernels(request, artifact.path))
    return unseen + skipped + _left_out(request, members)


def was_compiled_unseen(wheel: Path, toolchain: Toolchain) -> bool:
    if wheel.suffix != ".whl" or toolchain.compilers:
        return False
    with zipfile.ZipFile(wheel) as archive:
        return any(map(_BINARY.search, archive.namelist()))


def check_nvcc(request: Request, variables: Mapping[str, str]) -> None:
    """nvcc brings its own headers and runtime, whatever CUDA_PATH says."""
    package, toolkit = request.snapshot.package, request.toolkit
    uses_nvcc = any(f.suffix == ".cu" and is_built(package.path, f) for f in request.snapshot.files)
    nvcc = shutil.which(variables.get("CUDACXX", "nvcc"), path=variables["PATH"])
    if toolkit and uses_nvcc and nvcc:
        release = re.search(r"release (\d+)\.", process.run([nvcc, "--version"]))
        if release and int(release[1]) != toolkit.major:
            raise WheelweldError(
                f"{request.label} has .cu files, and {nvcc} is of CUDA {release[1]}",
                fix=f"set CUDA_PATH to a CUDA {toolkit.major} toolkit, or take that nvcc off PATH",
            )


def _lacks_kernels(request: Request, wheel: Path) -> bool:
    from wheelweld.checking.archive import open_archive  # its readers are slow to import
    from wheelweld.checking.rules.kernels import holds_kernels

    with open_archive(wheel) as archive:
        return not holds_kernels(archive) and must_ship_kernels(request.spec.package)


def _check_releases(toolkit: Toolkit, toolchain: Toolchain) -> None:
    """Another toolkit, or other bindings, may have been put ahead of ours on a search path."""
    for file, release in sorted(toolchain.releases.items()):
        if not all(map(str.__eq__, release.split("."), toolkit.version.split("."))):
            raise WheelweldError(
                f"the CUDA {toolkit.version} build used {file}, of CUDA {release}",
                fix="take that folder out of the build's flags, and use CUDA_PATH in its place",
            )


def _check_purity(request: Request, wheel: Path) -> None:
    package = request.spec.package
    if not request.toolkit and package.settings.per_major is None and "-none-" not in wheel.name:
        raise WheelweldError(
            f"{package.name} looks like pure Python, but built {wheel.name}",
            fix="set per-major = true in [tool.wheelweld], or false if it uses no CUDA",
            file=package.pyproject_file,
        )


def _left_out(request: Request, members: list[Path]) -> list[str]:
    """A warning for each file that a build in the checkout might have shipped."""
    package = request.snapshot.package
    names, folders = {m.name for m in members}, {m.parent.name for m in members}
    return [
        f"{file} is left out, as git ignores it; `extra-inputs` would bring it in"
        for file in ignored_files(package.path)
        if file.parent.name in folders
        and file.parent != package.path
        and file.name not in names
        and not any(source.is_relative_to(file) for source in request.snapshot.files)
    ]
