"""The environment variables that a build back end runs with."""

import os
import re
import shutil
import sys

from wheelweld.building.build_folder import build_folder_variables
from wheelweld.building.cache.slot import Slot
from wheelweld.building.host.request import HostRequest
from wheelweld.building.one_version import version_variables
from wheelweld.cuda.variables import toolkit_variables
from wheelweld.environments.virtual import Environment
from wheelweld.git import without_git_location

# They differ from terminal to terminal. Withholding them is what makes it safe to ignore them.
_WITHHELD = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PS\d|COLUMNS|LINES|LS_COLORS|DISPLAY|WINDOWID|STY|WINDOW|GPG_TTY|"
    r"(COLOR)?TERM(_\w+)?|(FORCE|NO)_COLOR|(SSH|TMUX|VSCODE|WT|KITTY|ITERM|GNOME|DBUS|DIRENV)\w*|"
    r"XDG_SESSION\w+|(NOX|PYTEST|UV_INTERNAL|_WHEELWELD)_\w+|UV|UV_RUN_\w+|VIRTUAL_ENV\w*|"
    r"PYTHON(PATH|HOME|STARTUP|DONTWRITEBYTECODE|PYCACHEPREFIX)|WHEELWELD_(BUILD_)?CUDA_MAJOR"
)
_ASKS_FOR_DEBUG_INFO = re.compile(r"(^|\s)-g(?!0)")
_START_OF_ZIP_TIME = "315532800"


def inherited_variables() -> dict[str, str]:
    """The user's variables that reach the build. A change in any of them is a reason to build."""
    kept = {k: v for k, v in without_git_location().items() if not _WITHHELD.fullmatch(k)}
    # nox and an activated environment put wheelweld's own scripts first; a plain call does not.
    ours = os.path.dirname(sys.executable) if sys.prefix != sys.base_prefix else None
    folders = kept.get("PATH", os.defpath).split(os.pathsep)
    return kept | {"PATH": os.pathsep.join(dict.fromkeys(f for f in folders if f != ours))}


def build_variables(request: HostRequest, slot: Slot, environment: Environment) -> dict[str, str]:
    defaults = request.kernels.defaults() if request.kernels else {}
    variables = {"PYTHONHASHSEED": "0", **defaults, **inherited_variables()}
    variables |= {**request.spec.settings.environment, **version_variables(request.version)}
    if request.toolkit:
        of_toolkit = toolkit_variables(request.toolkit, windows=os.name == "nt")
        variables |= of_toolkit.values
        for name, folders in of_toolkit.search_paths.items():
            _prepend(variables, name, folders)
    # Ahead of the toolkit's programs: one in /usr or conda has a Python there too.
    _prepend(variables, "PATH", [str(environment.scripts)])
    variables |= {
        "VIRTUAL_ENV": str(environment.path),
        "PYTHONUNBUFFERED": "1",
        "GIT_CEILING_DIRECTORIES": str(slot.path),
        "CYTHON_FORCE_REGEN": "1",  # a checked-in .cpp may be of any major
        "CYTHON_CACHE_DIR": str(slot.scratch / "cython"),
    }
    if not _has_sccache(variables):  # its server needs a short path, which outlives the build
        variables["TMPDIR"] = str(slot.temporary)
    if request.toolkit is None:
        if request.snapshot.git_state is None:  # setuptools-scm would put this date in the version
            variables.setdefault("SOURCE_DATE_EPOCH", _START_OF_ZIP_TIME)
        return variables
    variables = build_folder_variables(request.spec.package, slot.build_folder) | variables
    if os.name == "nt":
        _append(variables, "_CL_", ["/Od"] * request.dev + ["/Z7"] * request.debug_info)
        _append(variables, "_LINK_", ["/DEBUG"] * request.debug_info)
    else:
        _append(variables, "CPPFLAGS", _optimisation_flags(request, variables))
        variables = _tool_defaults(request, slot) | variables
        if request.kernels and _has_sccache(variables):
            # Called by its full path, it misses our shim. With this flag it only passes nvcc on.
            _append(variables, "NVCC_PREPEND_FLAGS", ["--time", os.devnull])
    return variables


def final_compile_flags(request: HostRequest, slot: Slot) -> list[str]:
    """Flags that follow the package's own."""
    if request.debug_info:
        # The debugger should open the checkout, not the copy.
        flags = ["-g", f"-fdebug-prefix-map={slot.source}={request.snapshot.root}"]
    else:
        flags = [f"-ffile-prefix-map={slot.path}=."]
    return flags + ["-O0", "-U_FORTIFY_SOURCE"] * request.dev


def _optimisation_flags(request: HostRequest, variables: dict[str, str]) -> list[str]:
    """For CPPFLAGS, which follow Python's own flags. CFLAGS would replace them, -O3 and all."""
    given = " ".join(variables.get(name, "") for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS"))
    wanted = request.debug_info or _ASKS_FOR_DEBUG_INFO.search(given)
    return ["-g0"] * (not wanted) + ["-O0"] * request.dev


def _tool_defaults(request: HostRequest, slot: Slot) -> dict[str, str]:
    return {
        **dict.fromkeys(["CCACHE_RECACHE", "SCCACHE_RECACHE"] * request.options.refresh, "1"),
        # Each back end may start the whole budget; the steps' tokens hold the total to it.
        "CMAKE_BUILD_PARALLEL_LEVEL": str(len(request.tokens)),
        "CCACHE_BASEDIR": str(slot.path),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_NODIRECT": "1",  # direct mode misses a new header that shadows an old one
    }


def _has_sccache(variables: dict[str, str]) -> bool:
    is_named = any("sccache" in value for value in variables.values())
    return is_named or bool(shutil.which("sccache", path=variables["PATH"]))


def _prepend(variables: dict[str, str], name: str, folders: list[str]) -> None:
    variables[name] = os.pathsep.join(filter(None, [*folders, variables.get(name)]))


def _append(variables: dict[str, str], name: str, flags: list[str]) -> None:
    if flags:
        variables[name] = " ".join([variables.get(name, ""), *flags]).strip()
