"""The environment variables that point a build at its toolkit, wherever the backend runs."""

from dataclasses import dataclass
from pathlib import Path, PurePath

from wheelweld.cuda.toolkit import Toolkit

MAJOR_VARIABLE = "WHEELWELD_BUILD_CUDA_MAJOR"


@dataclass(frozen=True)
class ToolkitVariables:
    values: dict[str, str]  # these replace what the user has
    search_paths: dict[str, list[str]]  # these go in front of it


def toolkit_variables(
    toolkit: Toolkit, *, windows: bool, seen_at: PurePath | None = None
) -> ToolkitVariables:
    """`seen_at` is where the build finds the toolkit, if that is not `toolkit.root`."""

    def seen(path: Path) -> str:
        return str((seen_at or toolkit.root) / path.relative_to(toolkit.root).as_posix())

    values = dict.fromkeys(("CUDA_PATH", "CUDA_HOME", "CUDAToolkit_ROOT"), seen(toolkit.root))
    values[MAJOR_VARIABLE] = str(toolkit.major)
    search_paths = {
        "INCLUDE" if windows else "CPATH": [*map(seen, toolkit.include_dirs)],
        "LIB" if windows else "LIBRARY_PATH": [*map(seen, toolkit.library_dirs)],
    }
    nvcc = toolkit.root / "bin" / ("nvcc.exe" if windows else "nvcc")
    if nvcc.is_file():
        values["CUDACXX"] = seen(nvcc)
        search_paths["PATH"] = [seen(nvcc.parent)]
    if toolkit.cudacxx:
        values["CUDACXX"] = toolkit.cudacxx
    return ToolkitVariables(values, search_paths)
