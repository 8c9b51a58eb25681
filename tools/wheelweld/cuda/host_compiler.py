"""The C++ compiler that nvcc hands the host's half of each `.cu` file to, on Linux."""

import os
import platform
import re
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from wheelweld import process
from wheelweld.buildhooks.compiler_command import LAUNCHERS
from wheelweld.buildhooks.store.inputs import file_digest
from wheelweld.config.platforms import host_platform
from wheelweld.console import Progress
from wheelweld.cuda.gpus import release_of
from wheelweld.cuda.layout import install_script
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.errors import WheelweldError

_LAUNCHER = Path(__file__).with_name("host_cxx.sh")
_NAMED_IN_FLAGS = re.compile(r"(?:-ccbin|--compiler-bindir)[ =]+(\S+)")
# It declares cospi and sinpi in another way than the headers of CUDA 12 do.
_FIRST_GLIBC_THAT_BREAKS_12 = (2, 41)


def host_compiler(toolkit: Toolkit, variables: Mapping[str, str], progress: Progress) -> str | None:
    """The one that the user named, or else one that nvcc accepts. None for nvcc's default, gcc."""
    flags = " ".join(variables.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))
    is_checked = "-allow-unsupported-compiler" not in flags
    named = {}
    if in_flags := _NAMED_IN_FLAGS.findall(flags):
        named["nvcc's -ccbin"] = in_flags[-1]
    named |= {name: variables.get(name, "") for name in ("CUDAHOSTCXX", "NVCC_CCBIN", "CXX", "CC")}
    for origin, command in named.items():
        if not command.strip():
            continue
        if not (compiler := _program(command, variables)):
            raise WheelweldError(
                f"{origin} is {command}, which is not installed",
                fix=f"name a compiler that is, or drop {origin}",
            )
        if is_checked and (reason := _why_rejected(toolkit, compiler)):
            raise WheelweldError(
                f"{origin} is {command}, which the nvcc of CUDA {toolkit.version} rejects: "
                f"{reason}",
                fix="name one that it accepts, or none to have one fetched",
            )
        if origin != "CC":  # torch hands that one to nvcc, and nothing else does
            return compiler
    gcc = _program("gcc", variables)
    if is_checked and gcc and (_why_rejected(toolkit, gcc) or _glibc_is_too_new(toolkit)):
        return str(_fetch_gcc(toolkit, progress))
    return None


def _program(command: str, variables: Mapping[str, str]) -> str | None:
    """The compiler in a command such as `ccache g++ -m64`, or in a folder, which nvcc takes too."""
    programs = [
        argument
        for argument in command.split()
        if not argument.startswith("-") and os.path.basename(argument) not in LAUNCHERS
    ]
    candidates = [command, os.path.join(command, "g++"), *reversed(programs)]
    found = (shutil.which(name, path=variables.get("PATH")) for name in candidates)
    return next(filter(None, found), None)


def _why_rejected(toolkit: Toolkit, compiler: str) -> str | None:
    """The header that nvcc puts first in every file is what refuses a compiler."""
    header = toolkit.root / "include/crt/host_config.h"
    return _refusal_in(header, compiler, file_digest(str(header)), file_digest(compiler))


@cache
def _refusal_in(header: Path, compiler: str, *digests: str) -> str | None:
    """Under --watch it runs again only if one of the two has changed."""
    try:
        process.run([compiler, "-E", "-xc++", "-D__CUDACC__", header])
    except process.CommandError as error:
        if found := re.search(r"unsupported \w+ version! (.*?) ?[!.] The nvcc", error.output):
            return found[1]
    return None


def _glibc_is_too_new(toolkit: Toolkit) -> bool:
    name, version = platform.libc_ver()
    too_new = name == "glibc" and release_of(version) >= _FIRST_GLIBC_THAT_BREAKS_12
    return too_new and toolkit.major == 12


def _newest_gcc(toolkit: Toolkit) -> int:
    header = toolkit.root / "include/crt/host_config.h"
    text = header.read_text(encoding="utf-8", errors="replace") if header.is_file() else ""
    if limit := re.search(r"gcc versions later than (\d+)", text):
        return int(limit[1])
    raise WheelweldError(
        "cannot tell which gcc this toolkit accepts", file=header, fix="name one in CUDAHOSTCXX"
    )


def _fetch_gcc(toolkit: Toolkit, progress: Progress) -> Path:
    """The newest that is pinned, of those that the toolkit accepts."""
    from wheelweld.cuda import pins  # few builds need these
    from wheelweld.cuda.conda_forge import install_pinned

    newest, sets = _newest_gcc(toolkit), pins.pinned_sets()
    names = {major: pins.nvcc_host_set(host_platform().name, major) for major in range(newest + 1)}
    if not (major := max((major for major, name in names.items() if name in sets), default=0)):
        raise WheelweldError(
            f"the nvcc of CUDA {toolkit.version} needs gcc {newest} or older, "
            "and wheelweld fetches none that old",
            fix="install one, and name it in CUDAHOSTCXX",
        )
    packages = sets[names[major]]

    def fetch(draft: Path, final: Path) -> None:
        with progress.task(f"nvcc rejects this machine's gcc: fetch gcc {major}"):
            install_pinned(packages, draft, final)

    return install_script(_LAUNCHER, pins.cached(names[major], packages, fetch) / "g++")
