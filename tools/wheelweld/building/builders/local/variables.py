"""The environment variables that a build backend runs with."""

import os
import re
import shutil
import sys
from pathlib import Path

from wheelweld.buildhooks.compiler import shims
from wheelweld.buildhooks.compiler_command import LAUNCHERS
from wheelweld.buildhooks.settings import JOB_VARIABLES
from wheelweld.building.builder import BuildRequest
from wheelweld.building.builders.local.build_dir import BuildDir
from wheelweld.building.hook_setup import HOOKS_MODULE, build_folder_variables
from wheelweld.building.one_version import version_variables
from wheelweld.building.toolchain import Toolchain
from wheelweld.cuda.variables import WILL_BE_MERGED, toolkit_variables
from wheelweld.environments.virtual import Environment
from wheelweld.git import without_git_location

# They differ from terminal to terminal. Withholding them is what makes it safe to ignore them.
_WITHHELD = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PS\d|COLUMNS|LINES|LS_COLORS|DISPLAY|WINDOWID|STY|WINDOW|GPG_TTY|"
    r"(COLOR)?TERM(_\w+)?|(FORCE|NO)_COLOR|TMUX|WT_SESSION|WT_PROFILE_ID|"
    r"(SSH|TMUX|VSCODE|KITTY|ITERM|GNOME|DBUS|DIRENV)_\w+|"
    r"XDG_SESSION\w+|(NOX|PYTEST|UV_INTERNAL|_WHEELWELD)_\w+|UV|UV_RUN_\w+|VIRTUAL_ENV\w*|"
    r"PYTHON(PATH|HOME|STARTUP|DONTWRITEBYTECODE|PYCACHEPREFIX)|WHEELWELD_(BUILD_)?CUDA_MAJOR"
)
_ASKS_FOR_DEBUG_INFO = re.compile(r"(^|\s)-g(?!0)")
_START_OF_ZIP_TIME = "315532800"


def inherited_variables() -> dict[str, str]:
    """The user's variables that reach the build. A change in any of them is a reason to build."""
    inherited = {k: v for k, v in without_git_location().items() if not _WITHHELD.fullmatch(k)}
    # nox and an activated environment put wheelweld's own scripts first; a plain call does not.
    ours = os.path.dirname(sys.executable) if sys.prefix != sys.base_prefix else None
    folders = inherited.get("PATH", os.defpath).split(os.pathsep)
    return inherited | {"PATH": os.pathsep.join(dict.fromkeys(f for f in folders if f != ours))}


def build_variables(
    request: BuildRequest, toolchain: Toolchain, build_dir: BuildDir, environment: Environment
) -> dict[str, str]:
    defaults = request.kernels.defaults(toolchain.nvcc_host) if request.kernels else {}
    inherited = {k: v for k, v in inherited_variables().items() if k not in toolchain.withheld}
    variables = {"PYTHONHASHSEED": "0", **defaults, **inherited, **toolchain.variables}
    variables |= {**request.spec.settings.environment, **version_variables(request.forced_version)}
    if (ours := toolchain.variables.get("CMAKE_ARGS")) and variables["CMAKE_ARGS"] != ours:
        _append(variables, "CMAKE_ARGS", ours)  # beside the package's own
    if request.toolkit:
        of_toolkit = toolkit_variables(
            request.toolkit,
            windows=toolchain.is_for_windows,
            add_ons=build_dir.add_ons if build_dir.add_ons.exists() else None,
        )
        variables |= of_toolkit.values | WILL_BE_MERGED
        for name, folders in of_toolkit.search_paths.items():
            _prepend(variables, name, folders)
    if toolchain.programs:
        _prepend(variables, "PATH", [str(toolchain.programs)])
    if request.spec.is_cross:  # for its linker, as a cross gcc ignores LIBRARY_PATH and resets it
        variables["WHEELWELD_LIBRARY_PATH"] = variables.get("LIBRARY_PATH", "")
    # Ahead of the toolkit's programs: one in /usr or conda has a Python there too.
    _prepend(variables, "PATH", [str(environment.scripts)])
    variables |= {
        "VIRTUAL_ENV": str(environment.path),
        "PYTHONUNBUFFERED": "1",
        "CCACHE_DISABLE": "1",  # a hit would hide what the compiler reads
        "GIT_CEILING_DIRECTORIES": str(build_dir.path),
        "CYTHON_FORCE_REGEN": "1",  # a checked-in .cpp may be of any major
        "CYTHON_CACHE_DIR": str(build_dir.scratch / "cython"),
    }
    if not _has_sccache(variables):  # its server needs a short path, which outlives the build
        variables["TMPDIR"] = str(build_dir.temporary)
    if request.toolkit is None:
        if not _may_read_git(request):  # setuptools-scm would put this date in the version
            variables.setdefault("SOURCE_DATE_EPOCH", _START_OF_ZIP_TIME)
        return variables
    variables = build_folder_variables(request.spec.package, build_dir.backend_build) | variables
    if toolchain.is_for_windows:
        _add_msvc_flags(variables, request)
    else:
        _add_gcc_flags(variables, request)
    return variables


def final_compile_flags(
    request: BuildRequest, toolchain: Toolchain, build_dir: BuildDir
) -> list[str]:
    """Flags that follow the package's own."""
    root_copy = request.snapshot.layout(build_dir.source).root_copy
    if request.debug_info:
        # The debugger should open the checkout, not the copy.
        flags = ["-g", f"-fdebug-prefix-map={root_copy}={request.snapshot.root}"]
    else:
        flags = [f"-ffile-prefix-map={build_dir.path}=.", f"-ffile-prefix-map={root_copy}=./source"]
        # A header of a build requirement then has one name under every Python.
        site = build_dir.environment / f"lib/python{request.spec.python}/site-packages"
        flags.append(f"-ffile-prefix-map={site}=./site-packages")
        flags += [f"-ffile-prefix-map={path}=./{name}" for path, name in toolchain.folders.items()]
    if request.dev:
        flags += ["-O0", "-U_FORTIFY_SOURCE"]
    return flags


def through_shims(
    variables: dict[str, str], build_dir: BuildDir, environment: Environment, *, observed: bool
) -> dict[str, str]:
    """Write the shims, and return `variables` as they must be for each compile to meet them."""
    hooks = environment.site_packages.joinpath(*HOOKS_MODULE.split("."))
    launch, folder = shims.launch_command(str(environment.python), str(hooks)), build_dir.shims
    if not folder.exists():
        shims.write_shims(str(folder), variables["PATH"], launch)
    changed = {"PATH": os.pathsep.join([str(folder), variables["PATH"]])}
    for name in variables.keys() & {"CC", "CXX"}:
        changed[name] = shims.redirected(variables[name], str(folder / f".{name}"), launch)
    for name, launcher in shims.launcher_variables(str(folder)).items():
        if Path(variables.get(name, "")).name in ("", *LAUNCHERS):
            changed[name] = launcher
    if not observed and len(str(build_dir.stray_depfile).split()) == 1:  # gcc cuts it at a space
        changed[shims.DEPFILE_VARIABLE] = str(build_dir.stray_depfile)
    return variables | changed


def _add_msvc_flags(variables: dict[str, str], request: BuildRequest) -> None:
    variables |= dict.fromkeys(JOB_VARIABLES, str(request.own_jobs))  # no job slots hold here
    if request.dev:
        _append(variables, "_CL_", "/Od")
    if request.debug_info:
        _append(variables, "_CL_", "/Z7")
        _append(variables, "_LINK_", "/DEBUG")


def _add_gcc_flags(variables: dict[str, str], request: BuildRequest) -> None:
    # CPPFLAGS follow Python's own flags. CFLAGS would replace them, -O3 and all.
    given = " ".join(variables.get(name, "") for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS"))
    if not (request.debug_info or _ASKS_FOR_DEBUG_INFO.search(given)):
        _append(variables, "CPPFLAGS", "-g0")
    if request.dev:
        _append(variables, "CPPFLAGS", "-O0")
    # Each backend may start every job; the job slots hold the total to that number.
    variables.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(request.job_slots)))
    if request.kernels and _has_sccache(variables):
        # Called by its full path, it misses our shim. With this flag it only passes nvcc on.
        _append(variables, "NVCC_PREPEND_FLAGS", f"--time {os.devnull}")


def _may_read_git(request: BuildRequest) -> bool:
    project = request.spec.package.pyproject.get("project", {})
    return request.snapshot.is_in_git and "version" not in project


def _has_sccache(variables: dict[str, str]) -> bool:
    is_named = any("sccache" in value for value in variables.values())
    return is_named or bool(shutil.which("sccache", path=variables["PATH"]))


def _prepend(variables: dict[str, str], name: str, folders: list[str]) -> None:
    variables[name] = os.pathsep.join(filter(None, [*folders, variables.get(name)]))


def _append(variables: dict[str, str], name: str, flags: str) -> None:
    variables[name] = f"{variables.get(name, '')} {flags}".strip()
