"""The environment variables that point a build at its toolkit, wherever the backend runs."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePath

from wheelweld.cuda.add_ons import search_paths as search_paths_of_add_ons
from wheelweld.cuda.toolkit import Toolkit

MAJOR_VARIABLE = "WHEELWELD_BUILD_CUDA_MAJOR"
# Tells the build backend that `init` writes to leave the bindings' requirement to the merge.
WILL_BE_MERGED = {"_WHEELWELD_WILL_MERGE": "1"}
# gcc and clang search these after a package's -I and -isystem, and before /usr/local/include.
# A folder that is also given with -I or in CPATH, as nvcc gives its own, is searched here alone.
_SYSTEM_HEADER_VARIABLES = ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


@dataclass(frozen=True)
class ToolkitVariables:
    values: dict[str, str]  # these replace what the user has
    search_paths: dict[str, list[str]]  # these go in front of it


def toolkit_variables(
    toolkit: Toolkit,
    *,
    windows: bool,
    seen_at: PurePath | None = None,
    add_ons: PurePath | None = None,
) -> ToolkitVariables:
    """`seen_at` is where the build finds the toolkit, if that is not `toolkit.root`.

    `add_ons` is where it finds NVIDIA's other wheels, if it requires any.
    """

    def seen(path: Path) -> str:
        return str((seen_at or toolkit.root) / path.relative_to(toolkit.root).as_posix())

    values = dict.fromkeys(("CUDA_PATH", "CUDA_HOME", "CUDAToolkit_ROOT"), seen(toolkit.root))
    values[MAJOR_VARIABLE] = str(toolkit.major)
    headers, libraries = [*map(seen, toolkit.include_dirs)], [*map(seen, toolkit.library_dirs)]
    if windows:
        search_paths = {"INCLUDE": headers, "LIB": libraries}
    else:
        search_paths = {"LIBRARY_PATH": libraries}
        # Ahead of the C++ library's headers, /usr/include would break their `#include_next`.
        headers = [folder for folder in headers if os.path.realpath(folder) != "/usr/include"]
        if headers and seen_at is None:
            headers += _toolkits_on_cpath()
        if headers:
            search_paths |= dict.fromkeys(_SYSTEM_HEADER_VARIABLES, headers)
    if add_ons:
        for name, folders in search_paths_of_add_ons(add_ons, windows=windows).items():
            search_paths[name] = [*search_paths.get(name, []), *folders]
    nvcc = toolkit.root / "bin" / ("nvcc.exe" if windows else "nvcc")
    if nvcc.is_file():
        values["CUDACXX"] = seen(nvcc)
        search_paths["PATH"] = [seen(nvcc.parent)]
    if toolkit.cudacxx:
        values["CUDACXX"] = toolkit.cudacxx
    return ToolkitVariables(values, search_paths)


def _toolkits_on_cpath() -> list[str]:
    """CPATH outranks the build's toolkit, unless its folders are listed again behind that."""
    folders = map(os.path.realpath, filter(None, os.environ.get("CPATH", "").split(os.pathsep)))
    return [
        folder
        for folder in folders
        if folder != "/usr/include" and os.path.isfile(f"{folder.removesuffix('/cccl')}/cuda.h")
    ]
