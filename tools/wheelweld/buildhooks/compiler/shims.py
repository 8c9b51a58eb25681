"""Small programs with the compilers' names, through which any caller reaches the wrapper."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping

from .. import native_code, settings
from ..compiler_command import C_COMPILER, LAUNCHERS, is_compiler

_NVCC_LAUNCHER = "_WHEELWELD_LAUNCHER"  # for cuda/nvcc.sh
# Each of these is given a program to put in front of a compiler.
LAUNCHER_VARIABLES = (
    *(f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "CUDA")),
    *(f"CMAKE_{language}_LINKER_LAUNCHER" for language in ("C", "CXX")),
    _NVCC_LAUNCHER,
)
# Makes gcc list its headers even where it is called by its full path, and so not seen.
DEPFILE_VARIABLE = "SUNPRO_DEPENDENCIES"

_HOOKS = os.path.dirname(os.path.dirname(__file__))
_LAUNCH = "launch"  # the shim that takes its compiler as an argument
_REAL = ".real"  # the folder beside the shims, with a link to the program behind each


def launch_command(python: str = sys.executable, hooks: str = _HOOKS) -> list[str]:
    return [python, "-I", "-S", os.path.join(hooks, "launch.py")]


def write_shims(folder: str, search_path: str, launch: list[str]) -> None:
    """One for each compiler and compiler cache on `search_path`."""
    homes = [home for home in search_path.split(os.pathsep) if home != folder]
    names = {name for home in filter(os.path.isdir, homes) for name in os.listdir(home)}
    for name in names:
        # nvcc has none here, since build scripts take its folder for the toolkit's.
        is_wanted = name in LAUNCHERS or C_COMPILER.fullmatch(name)
        if is_wanted and (real := shutil.which(name, path=os.pathsep.join(homes))):
            write_shim(os.path.join(folder, name), real, launch)
    _write_script(os.path.join(folder, _LAUNCH), [], launch)
    native_code.write_header(folder)


def write_idle_launcher(folder: str) -> None:
    _write_script(os.path.join(folder, _LAUNCH), [], [])


def launcher_variables(folder: str) -> dict[str, str]:
    return dict.fromkeys(LAUNCHER_VARIABLES, f"{folder}/{_LAUNCH}")


def write_shim(shim: str, real: str, launch: list[str]) -> str:
    _write_script(shim, [real], launch)
    os.makedirs(os.path.dirname(_link_of(shim)), exist_ok=True)
    if not os.path.islink(_link_of(shim)):
        os.symlink(real, _link_of(shim))
    return shim


def real_program(program: str) -> str:
    link = _link_of(program)
    return os.readlink(link) if os.path.dirname(program) and os.path.islink(link) else program


def bypassed(env: Mapping[str, str]) -> dict[str, str]:
    """For a compiler's own children. Were they steps too, they would wait for a second job slot."""
    ours = settings.VARIABLE, DEPFILE_VARIABLE, _NVCC_LAUNCHER
    inherited = {name: value for name, value in env.items() if name not in ours}
    folders = inherited.get("PATH", os.defpath).split(os.pathsep)
    return inherited | {
        "PATH": os.pathsep.join(f for f in folders if f != settings.current().shims)
    }


def redirected(command: str, folder: str, launch: list[str]) -> str:
    """A value of CC or the like, with a shim in place of each program that is named by its path."""
    argv = shlex.split(command)
    for place, arg in enumerate(argv):
        name = os.path.basename(arg)
        if os.path.isabs(arg) and (is_compiler(name) or name in LAUNCHERS):
            argv[place] = write_shim(os.path.join(folder, name), arg, launch)
    return shlex.join(argv) if argv != shlex.split(command) else command


def _link_of(shim: str) -> str:
    return os.path.join(os.path.dirname(shim), _REAL, os.path.basename(shim))


def _write_script(path: str, real: list[str], launch: list[str]) -> None:
    lines = [
        "#!/bin/sh",
        f'[ -n "${settings.VARIABLE}" ] || exec {shlex.join(real)} "$@"',
        f'exec {shlex.join([*launch, *real])} "$@"',
    ]
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as stream:
        stream.write(os.fsencode("\n".join([*lines, ""])))
    os.chmod(path, 0o755)
