"""The user's own toolkits and nvcc, in NVIDIA's layout or conda's."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from wheelweld import process
from wheelweld.config.platforms import host_platform
from wheelweld.cuda import layout
from wheelweld.cuda.toolkit import Toolkit, declared_version
from wheelweld.environments.cache import cache_folder, made_once
from wheelweld.errors import WheelweldError
from wheelweld.memos import cache_key

ROOT_VARIABLES = ("CUDA_PATH", "CUDA_HOME")
TOOLKIT_VARIABLES = (*ROOT_VARIABLES, "CUDACXX")


@dataclass(frozen=True)
class Nvcc:
    path: Path
    version: str  # X.Y

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])


def local_toolkit(major: int | None = None) -> Toolkit | None:
    """The one that CUDA_PATH_12 and its like name for a major, or else CUDA_PATH or CUDA_HOME."""
    if major is not None and (folder := os.environ.get(f"CUDA_PATH_{major}")):
        return toolkit_of_major(major, Path(folder), f"CUDA_PATH_{major}")
    variable = next(filter(os.environ.get, ROOT_VARIABLES), None)
    return _named_toolkit(Path(os.environ[variable]), variable) if variable else None


def toolkit_of_major(major: int, folder: Path, origin: str) -> Toolkit:
    toolkit = _named_toolkit(folder, origin)
    if toolkit.major != major:
        raise WheelweldError(
            f"{origin} is {folder}, which is CUDA {toolkit.version}",
            fix=f"point it at a CUDA {major} toolkit, or remove it to have one fetched",
        )
    return toolkit


def named_nvcc(variables: Mapping[str, str]) -> Nvcc | None:
    """What CUDACXX names, unless that is another compiler, such as clang."""
    command = variables.get("CUDACXX", "").strip()
    if not command:
        return None
    # CMake lets flags follow the program.
    found = (shutil.which(w, path=variables.get("PATH")) for w in (command, command.split()[0]))
    program = next(filter(None, found), None)
    if program is None:
        raise WheelweldError(
            f"CUDACXX is {command}, which is no program", fix="point it at an nvcc, or unset it"
        )
    release = re.search(r"release (\d+\.\d+)", process.run([program, "--version"]))
    return Nvcc(Path(program).absolute(), release[1]) if release else None


def toolkit_around(nvcc: Nvcc) -> Toolkit | None:
    found = (_toolkit_at(path.parent.parent) for path in (nvcc.path, nvcc.path.resolve()))
    return next((one for one in found if one and one.version == nvcc.version), None)


def with_wrapped_nvcc(toolkit: Toolkit, nvcc: Path) -> Toolkit:
    """The same toolkit, seen through a folder whose bin/nvcc adds the default architectures."""
    if os.name == "nt" or (nvcc == toolkit.nvcc and nvcc.with_suffix(".real").exists()):
        return toolkit
    return replace(toolkit, root=_view(toolkit.root, toolkit.root, nvcc, toolkit.version))


def _named_toolkit(folder: Path, origin: str) -> Toolkit:
    if toolkit := _toolkit_at(folder):
        return toolkit
    raise WheelweldError(
        f"{origin} is {folder.resolve()}, which has no include/cuda.h that declares CUDA_VERSION",
        fix=f"point {origin} at a CUDA toolkit, or unset it to have one fetched",
    )


def _toolkit_at(folder: Path) -> Toolkit | None:
    """conda keeps nvcc in the prefix and the rest in `targets/`. Users name either."""
    folder = folder.resolve()
    prefix = folder.parent.parent if folder.parent.name == "targets" else folder
    for home in (folder, folder / layout.target_folder(host_platform()), folder / "Library"):
        header = home / "include/cuda.h"
        if header.is_file() and (version := declared_version(header)):
            if home.parent.name != "targets":
                return Toolkit(home, version)
            nvcc = Toolkit(prefix, version).nvcc
            view = _view(prefix, home, nvcc, version)
            return Toolkit(view, version, cudacxx=str(nvcc) if nvcc else None)
    return None


def _view(prefix: Path, target: Path, nvcc: Path | None, version: str) -> Path:
    links = layout.links_of_view(prefix, target, nvcc)
    digest = cache_key(version, links)[:16]
    view = made_once(
        cache_folder("toolkits") / f"view-{digest}",
        lambda draft: layout.make_view(draft, links, version),
    )
    if nvcc:
        layout.wrap_nvcc(view)
    return view
