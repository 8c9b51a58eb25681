"""Refusing a build that would look right and be wrong."""

import re
import shutil
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from wheelweld import process
from wheelweld.building.builder import Artifact, Request
from wheelweld.cuda.toolkit import Toolkit, declared_version
from wheelweld.errors import WheelweldError
from wheelweld.sources.listing import ignored_files, is_built


def inspect(request: Request, artifact: Artifact) -> list[str]:
    """Raise if the artifact is wrong. Returns the warnings that a new one deserves."""
    if request.spec.kind == "sdist":
        return []
    _check_purity(request, artifact.path)
    with zipfile.ZipFile(artifact.path) as archive:
        members = [Path(name) for name in archive.namelist() if ".dist-info/" not in name]
    if request.toolkit and not members:
        raise WheelweldError(
            f"{request.label} built a wheel with nothing in it",
            fix="if its code is outside its folder, list that under `extra-inputs`",
            file=request.spec.package.pyproject_file,
        )
    return _left_out(request, members) if artifact.reason else []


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


def check_files_read(toolkit: Toolkit, files: Iterable[str]) -> None:
    """Another toolkit may have been put ahead of ours on a search path."""
    for file in sorted(files):
        name = file.rpartition("/")[2]
        if name in ("cuda.h", "cuda_runtime_api.h"):
            header = Path(file)
        elif name.startswith("libcudart"):
            header = Path(file).resolve().parent.parent / "include/cuda.h"
        else:
            continue
        found = declared_version(header) if header.exists() else None
        if found not in (None, toolkit.version):
            raise WheelweldError(
                f"the CUDA {toolkit.version} build used {file}, of CUDA {found}",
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
