"""The selector's errors and warnings. An import that goes well never loads this file."""

from __future__ import annotations

import glob
import os
import shlex
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import TYPE_CHECKING

from . import OVERRIDE, PACKAGE, in_site, major_of, pointing_to_report, torch_cuda

if TYPE_CHECKING:
    from . import Choice, CudaBuild, Hardware

_TWO_MAJORS = (
    "Each brings its own CUDA libraries, so passing library handles or compiled kernels from one "
    "to the other will fail"
)


def refusal(
    builds: dict[int, CudaBuild], cause: str, advice: str = "Install the one for your CUDA:"
) -> ImportError:
    """Advice that ends in a colon is followed by the command that installs each build's needs."""
    newest, majors = builds[max(builds)], " and ".join(map(str, builds))
    which = "builds installed" if newest.wheel else "builds"
    beside = f"Beside torch {newest.torch} as it is installed, " if newest.torch else ""
    if advice.endswith(":"):
        advice += "".join(f"\n  {install_command(build)}" for build in builds.values())
    if newest.wheel and len(builds) == 1:
        advice += f"\nOther majors' builds come with:\n  {pip_command(newest.project)}"
    message = f"{beside}{newest.project} has {which} for CUDA {majors}, but {cause}. {advice}"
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
        f"newer, but {version} is installed. Run:\n  {install_command(build)}"
    )
    return ImportError(pointing_to_report(message))


def unsupported(builds: dict[int, CudaBuild], choice: Choice, hardware: Hardware) -> str:
    """The warning for a build that the driver or the GPUs cannot run."""
    major = choice.build.major
    if (major_of(hardware.driver) or major) < major:
        trouble = (
            f"the NVIDIA driver supports only CUDA {hardware.driver}. Every call that needs the "
            "GPU will fail, as with error 35 (cudaErrorInsufficientDriver)"
        )
        cure = f"Update the driver to one for CUDA {major}."
    else:
        capability = "{}.{}".format(*max(hardware.gpus_too_old_for(major)))
        trouble = (
            f"CUDA {major} has no code for this machine's GPU, of compute capability {capability}. "
            "Its kernels will fail, as with error 209 (cudaErrorNoKernelImageForDevice)"
        )
        cure = f"It takes a release of {choice.build.project} with a build for an older CUDA."
    better = builds.get(max(filter(hardware.supports, builds), default=0))
    return _warning(choice, trouble, _to_get(better) if better else cure)


def other_torch(builds: dict[int, CudaBuild], choice: Choice, torch: str) -> str:
    trouble = f"torch is built for CUDA {torch}. {_TWO_MAJORS}"
    better = builds.get(major_of(torch) or 0)
    cure = _to_get(better) if better else f"Install a torch for CUDA {choice.build.major}."
    return _warning(choice, trouble, cure)


def two_majors(builds: dict[int, CudaBuild], choice: Choice, other: CudaBuild) -> str:
    """The warning for a wheel that cannot take the major that the wheel of `other` has loaded."""
    trouble = f"{other.project} has loaded its CUDA {other.major} build. {_TWO_MAJORS}"
    if other.major in builds and not (choice.build.links_torch and torch_cuda()):
        cure = _to_get(builds[other.major])
    elif other.floor:
        cure = f"Run:\n  {command_for([f'cuda-bindings=={choice.build.major}.*'])}"
    else:
        cure = f"Set {OVERRIDE}={choice.build.major}, if {other.project} has such a build."
    return _warning(choice, trouble, cure)


def older_wheel(theirs: CudaBuild, ours: CudaBuild) -> str:
    """The same for a wheel of wheelweld 0.1.0, which was imported after ours."""
    cure = f"Import {theirs.project} first." if not ours.floor else ""
    return pointing_to_report(
        f"{theirs.project} loads its CUDA {theirs.major} build, but {ours.project} has loaded its "
        f"CUDA {ours.major} build. {_TWO_MAJORS}. {cure}".rstrip()
    )


def _warning(choice: Choice, trouble: str, cure: str) -> str:
    build = choice.build
    loaded = f"{build.project} loads its CUDA {build.major} build, because {choice.reason}"
    return pointing_to_report(f"{loaded}, but {trouble}. {cure}")


def _to_get(build: CudaBuild) -> str:
    return f"To get the CUDA {build.major} build, run:\n  {install_command(build)}"


def older_library(build: CudaBuild, module: str, error: ImportError) -> ImportError:
    message = (
        f"{module} needs the toolkit's libraries of CUDA {build.toolkit} or newer, and got an "
        f"older one ({error}). Run:\n  {install_command(build)}"
    )
    return ImportError(pointing_to_report(message), name=module)


def missing_libraries(build: CudaBuild, module: str, libraries: list[str]) -> ImportError:
    message = (
        f"{module} needs {' and '.join(libraries)} of CUDA {build.major}, found neither in "
        f"NVIDIA's wheels nor in a toolkit. Run:\n  {install_command(build)}"
    )
    return ImportError(pointing_to_report(message), name=module)


def missing_file(build: CudaBuild, site: str, stem: str, installed: str) -> ImportError | None:
    """For a module whose file is not there. None if the build never had it."""
    start = in_site(site, installed)
    if stem not in build.modules:
        for root in build.whole:
            intact = root in build.absent or os.path.isdir(in_site(site, build.copy_of(root)))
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
            f"  {pip_command(f'--force-reinstall {build.wheel or build.project}')}"
        )
    return ImportError(pointing_to_report(message))


def install_command(build: CudaBuild) -> str:
    return command_for(list(build.requirements))


def command_for(requirements: list[str]) -> str:
    """The command for the tool that manages this environment, which would undo another's work."""
    home = _environment()
    quoted = [f'"{requirement}"' for requirement in requirements]
    if _is_made_by_uv() and os.path.exists(os.path.join(home, os.pardir, "uv.lock")):
        return f"uv add {' '.join(quoted)} --project {_quoted(os.path.dirname(home))}"
    of_conda = os.path.join(glob.escape(home), "conda-meta", "cuda-bindings-*.json")
    if not (glob.glob(of_conda) and requirements[0].startswith("cuda-bindings")):
        return pip_command(" ".join(quoted))
    if os.path.exists(os.path.join(home, "conda-meta", "pixi")):
        command = f"pixi add {quoted[0]}"
    else:
        command = f"conda install -c conda-forge {quoted[0]} --prefix {_quoted(home)}"
    return f"{command} && {pip_command(' '.join(quoted[1:]))}" if quoted[1:] else command


def pip_command(arguments: str) -> str:
    """A bare `pip` may be another Python's."""
    python = _quoted(sys.executable)
    if _is_made_by_uv():
        return f"uv pip install {arguments} --python {python}"
    command = f"{python} -m pip install {arguments}"
    return command if find_spec("pip") else f"{python} -m ensurepip && {command}"


def _environment() -> str:
    """As `sys.prefix`, which under `python -S` is that of the base installation."""
    home = os.path.dirname(os.path.dirname(sys.executable))
    return home if os.path.exists(os.path.join(home, "pyvenv.cfg")) else sys.prefix


def _is_made_by_uv() -> bool:
    try:
        with open(os.path.join(_environment(), "pyvenv.cfg"), "rb") as lines:
            return any(line.startswith(b"uv =") for line in lines)
    except OSError:
        return False


def _quoted(path: str) -> str:
    if os.name == "nt":
        return f'"{path}"' if " " in path else path
    return shlex.quote(path)


def _is_frozen() -> bool:
    return bool(getattr(sys, "frozen", False)) or "__compiled__" in globals()  # which is Nuitka's


def _file_hiding_bindings() -> str | None:
    """NVIDIA's `cuda` is a namespace, and any module or regular package of that name wins."""
    spec = PathFinder.find_spec("cuda")
    if spec is None or spec.origin is None:
        return None
    holds_them = PathFinder.find_spec("bindings", spec.submodule_search_locations or [])
    return None if holds_them else spec.origin
