"""Which compilers a build will use."""

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass

from wheelweld import process
from wheelweld.building.steps.dependencies import file_digest
from wheelweld.environments.pythons import Python
from wheelweld.errors import WheelweldError


@dataclass(frozen=True)
class Compiler:
    name: str  # for the stamp
    identity: tuple[str, ...]  # differs when its output might


def find_compiler(python: Python, variables: Mapping[str, str]) -> Compiler:
    if os.name == "nt":  # setuptools and CMake find Visual Studio themselves
        return Compiler("msvc", _visual_studio_versions())
    cxx = _describe("CXX", variables, python.cxx or "c++", "C++")
    cc = _describe("CC", variables, python.cc or "cc", "C")
    binutils = (file_digest(shutil.which(tool) or "") for tool in ("as", "ld"))
    return Compiler(cxx[0].partition("\n")[0], (*cxx, *cc, *binutils))


def find_launcher() -> list[str]:
    """ccache or sccache, if either is installed and not turned off."""
    tools = ["ccache"] * ("CCACHE_DISABLE" not in os.environ) + ["sccache"]
    return [found for tool in tools if (found := shutil.which(tool))][:1]


def _visual_studio_versions() -> tuple[str, ...]:
    installer = os.path.join(
        os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio/Installer"
    )
    vswhere = shutil.which("vswhere", path=installer)
    asked = ["-products", "*", "-property", "installationVersion"]
    return tuple(process.run([vswhere, *asked]).split()) if vswhere else ()


def _describe(
    variable: str, variables: Mapping[str, str], default: str, language: str
) -> tuple[str, ...]:
    chosen = variables.get(variable, "").strip()
    try:
        command = shlex.split(chosen or default)
    except ValueError as error:
        raise WheelweldError(f"{variable} is not a command: {error}") from error
    if not shutil.which(command[0]):
        origin = f"{variable} names" if chosen else "this Python builds extensions with"
        raise WheelweldError(
            f"no {language} compiler: {origin} '{command[0]}', which is not installed",
            fix=f"install one (Debian: `apt-get install g++`), or set {variable} to yours",
        )
    programs = filter(None, (shutil.which(word) for word in command if not word.startswith("-")))
    return (process.run([*command, "--version"]), *map(file_digest, programs))
