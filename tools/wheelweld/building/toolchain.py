"""What compiles a local build, and for which Python and platform."""

import os
import shlex
import shutil
import sysconfig
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from wheelweld import process
from wheelweld.buildhooks.store.inputs import file_digest
from wheelweld.building.builder import BuildRequest
from wheelweld.console import Progress
from wheelweld.cuda.host_compiler import host_compiler
from wheelweld.cuda.msvc import installed_toolsets
from wheelweld.environments.pythons import Python
from wheelweld.errors import WheelweldError


@dataclass(frozen=True)
class Compiler:
    """A C and a C++ compiler."""

    name: str  # for the stamp
    identity: tuple[str, ...]  # differs when their output might


@dataclass(frozen=True)
class Toolchain:
    python: Python
    platform_tag: str  # as in linux_x86_64
    compiler: Compiler | None = None  # None where nothing is to be compiled
    nvcc_host: str | None = None  # the compiler that nvcc calls, if that is not its default
    # The rest is for one that is not this machine's own.
    programs: Path | None = None  # gcc, ld and the like, to go first on PATH
    variables: Mapping[str, str] = field(default_factory=dict)
    withheld: Collection[str] = ()  # the user's variables that its builds do not get
    config_settings: Mapping[str, str] = field(default_factory=dict)
    folders: Mapping[Path, str] = field(default_factory=dict)  # each with its name in `__FILE__`
    confined_to: Sequence[str] = ()  # if any, the only folders that a compiler may take files from

    @classmethod
    def without_compiler(cls, python: Python) -> "Toolchain":
        """Enough for an sdist or a pure wheel."""
        return cls(python, sysconfig.get_platform().replace("-", "_").replace(".", "_"))

    @property
    def is_for_windows(self) -> bool:
        return self.platform_tag.startswith("win")


class MachineToolchains:
    """This machine's. CC and CXX choose the compilers, and may be set for one major alone."""

    def __init__(self, pythons: Sequence[Python], progress: Progress) -> None:
        self._toolchains = {p.version: Toolchain.without_compiler(p) for p in pythons}
        self._progress = progress
        self._compilers: dict[tuple[Python, str | None, str | None], Compiler] = {}
        self._describing = threading.Lock()

    def for_request(self, request: BuildRequest) -> Toolchain:
        toolchain = self._toolchains[request.spec.python]
        if request.toolkit is None:
            return toolchain
        if toolchain.is_for_windows:
            toolsets = tuple(toolset.version for toolset in installed_toolsets())
            return replace(toolchain, compiler=Compiler("msvc", toolsets))
        variables = {**os.environ, **request.spec.settings.environment}
        nvcc_host = None
        if request.kernels:
            nvcc_host = host_compiler(request.toolkit, variables, self._progress)
        compiler = self._compiler(toolchain.python, variables)
        return replace(toolchain, compiler=compiler, nvcc_host=nvcc_host)

    def _compiler(self, python: Python, variables: Mapping[str, str]) -> Compiler:
        key = python, variables.get("CC"), variables.get("CXX")
        with self._describing:
            if key not in self._compilers:
                cxx = _describe("CXX", variables, python.cxx or "c++", "C++")
                cc = _describe("CC", variables, python.cc or "cc", "C")
                binutils = (file_digest(shutil.which(tool) or "") for tool in ("as", "ld"))
                self._compilers[key] = Compiler(cxx[0].partition("\n")[0], (*cxx, *cc, *binutils))
        return self._compilers[key]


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
    programs = filter(None, (shutil.which(arg) for arg in command if not arg.startswith("-")))
    return (process.run([*command, "--version"]), *map(file_digest, programs))
