"""The selector's errors and warnings. An import that goes well never loads this file."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING

from . import PACKAGE, in_site, major_of, pointing_to_report

if TYPE_CHECKING:
    from . import Choice, CudaBuild


def refusal(
    builds: dict[int, CudaBuild], cause: str, advice: str = "Install the one for your CUDA:"
) -> ImportError:
    """Advice that ends in a colon is followed by each build's pip command."""
    project, majors = builds[max(builds)].project, " and ".join(map(str, builds))
    if advice.endswith(":"):
        advice += "".join(f"\n  {build.install}" for build in builds.values())
    message = f"{project} has builds for CUDA {majors}, but {cause}. {advice}"
    return ImportError(pointing_to_report(message))


def no_bindings(builds: dict[int, CudaBuild], error: Exception | None) -> ImportError:
    """For bindings that were not found, or whose import raised `error`."""
    if _is_frozen():
        missing = f"has broken cuda-bindings ({error!r})" if error else "has no cuda-bindings"
        advice = "Install them where it is frozen, and have the freezer include cuda.bindings."
        return refusal(builds, f"this frozen program {missing}", advice)
    if file := _file_hiding_bindings():
        return refusal(builds, f"{file} hides the package cuda.bindings", "Rename or remove it.")
    if error:
        return refusal(builds, f"importing cuda.bindings failed ({error!r})")
    return refusal(builds, "cuda-bindings is not installed")


def below_floor(build: CudaBuild, version: str) -> ImportError:
    message = (
        f"The CUDA {build.major} build of {build.project} needs cuda-bindings {build.floor} or "
        f"newer, but {version} is installed. Run:\n  {build.install}"
    )
    return ImportError(pointing_to_report(message))


def mismatch(
    builds: dict[int, CudaBuild], choice: Choice, driver: str | None, torch: str | None
) -> str:
    """The warning for a choice that the driver or torch contradicts. Empty if neither does."""
    build, torch_major = choice.build, major_of(torch)
    newest = major_of(driver) or sys.maxsize
    supported = [major for major in builds if major <= newest]
    if build.major > newest:
        trouble = (
            f"the NVIDIA driver supports only CUDA {driver}. Every call that needs the GPU will "
            "fail, as with error 35 (cudaErrorInsufficientDriver)"
        )
        better = builds.get(max(supported, default=0))
        cure = f"Update the driver to one for CUDA {build.major}."
    elif torch_major and torch_major != build.major and torch_major <= newest:
        trouble = (
            f"torch is built for CUDA {torch}. Each brings its own CUDA libraries, so passing "
            "library handles or compiled kernels from one to the other will fail"
        )
        better = builds.get(torch_major)
        cure = f"Install a torch for CUDA {build.major}."
    else:
        return ""  # also where it is torch that the driver cannot run: torch says so itself
    if better:
        cure = f"To get the CUDA {better.major} build, run:\n  {better.install}"
    loaded = f"{build.project} loads its CUDA {build.major} build, because {choice.reason}"
    return pointing_to_report(f"{loaded}, but {trouble}. {cure}")


def missing_libraries(build: CudaBuild, module: str, libraries: list[str]) -> ImportError:
    message = (
        f"{module} needs {' and '.join(libraries)} of CUDA {build.major}, found neither in "
        f"NVIDIA's wheels nor in a toolkit. Run:\n  {build.install}"
    )
    return ImportError(pointing_to_report(message), name=module)


def missing_file(build: CudaBuild, site: str, stem: str, installed: str) -> ImportError | None:
    """For a module whose file is not there. None if the build never had it."""
    start = in_site(site, installed)
    if stem not in build.modules:
        for root in build.whole:
            intact = root in build.absent or os.path.isdir(in_site(site, f"{root}.{build.label}"))
            if intact and stem.startswith(f"{root}/"):
                return None
    if _is_frozen():
        message = (
            f"This frozen program lacks {start}.*: no import statement names {build.project}'s "
            "builds, so the freezer left them out. Have it copy, as they are, the files and "
            f"folders of {build.project} with .{build.label} or .shared in their names. For "
            f"Nuitka, `python -m {PACKAGE} --nuitka` prints the options."
        )
    elif not os.path.isdir(site):
        message = f"{build.project} cannot be imported from {site}, which is no folder. Install it."
    else:
        message = (
            f"There is no {start}.* that this Python can import. Run:\n"
            f"  pip install --force-reinstall {build.project}"
        )
    return ImportError(pointing_to_report(message))


def _is_frozen() -> bool:
    return bool(getattr(sys, "frozen", False)) or "__compiled__" in globals()  # which is Nuitka's


def _file_hiding_bindings() -> str | None:
    """NVIDIA's `cuda` is a namespace, and any module or regular package of that name wins."""
    spec = PathFinder.find_spec("cuda")
    if spec is None or spec.origin is None:
        return None
    holds_them = PathFinder.find_spec("bindings", spec.submodule_search_locations or [])
    return None if holds_them else spec.origin
