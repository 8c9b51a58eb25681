"""The Visual Studio toolset of a build on Windows, and the developer environment that selects it.

Left alone, each build tool takes the newest toolset, which nvcc may refuse. CMake also takes its
Visual Studio generator, which ignores CUDACXX and INCLUDE, and needs MSBuild files that no wheel of
NVIDIA's has.
"""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from wheelweld import process
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.errors import WheelweldError

FIRST_TOOLKIT_FOR_VS_2026 = (13, 2)

_VERSION = re.compile(r"14\.(\d+)\.\d+")
_ANY_MINOR = range(100)
_REFUSED_BY_NVCC = re.compile(r"#if _MSC_VER < 19(\d\d) \|\| _MSC_VER >= 19(\d\d)")
# What a developer prompt has set. With these, vcvarsall.bat would stay with that prompt's choice.
_OF_A_PROMPT = re.compile(r"(__)?VSCMD_\w+|V[SC]INSTALLDIR|VCTOOLS\w+|VS\d+COMNTOOLS|DEVENVDIR")
_PRINT_VARIABLES = "import json, os; print(json.dumps(dict(os.environ)))"
_DEFAULTS = {
    "CMAKE_GENERATOR": "Ninja",
    "DISTUTILS_USE_SDK": "1",  # or setuptools enters an environment of its own
    # Or CMake and Meson take MinGW, which GitHub's runners have on PATH.
    "CC": "cl",
    "CXX": "cl",
}


@dataclass(frozen=True)
class Toolset:
    version: str  # as in 14.44.35207
    visual_studio: Path


def developer_environment(variables: Mapping[str, str], nvcc_of: Toolkit | None) -> dict[str, str]:
    """`variables` as an x64 developer prompt has them. `nvcc_of` is None if no nvcc will run."""
    flags = " ".join(variables.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))
    accepted = _ANY_MINOR
    if nvcc_of and "-allow-unsupported-compiler" not in flags:
        accepted = accepted_toolsets(nvcc_of)
    active = variables.get("VCTOOLSVERSION", "")
    if variables.get("VSCMD_ARG_TGT_ARCH") == "x64" and _minor(active) in accepted:
        entered = dict(variables)
    elif toolset := _newest(accepted):
        entered = _enter(toolset, variables)
    elif nvcc_of and installed_toolsets():
        raise _none_accepted(nvcc_of, accepted)
    else:  # The build tool will say that it lacks a compiler, or use another one.
        return dict(variables)
    if nvcc_of:  # or it runs vcvars64.bat again, for the newest toolset
        own = entered.get("NVCC_PREPEND_FLAGS", "")
        entered["NVCC_PREPEND_FLAGS"] = f"--use-local-env {own}".strip()
    return _DEFAULTS | entered


@cache
def installed_toolsets() -> tuple[Toolset, ...]:
    """Those that compile for x64, of every Visual Studio and Build Tools."""
    installer = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio/Installer")
    if not (vswhere := installer / "vswhere.exe").is_file():
        return ()
    homes = process.run([vswhere, "-products", "*", "-utf8", "-property", "installationPath"])
    return tuple(
        Toolset(folder.name, home)
        for home in map(Path, homes.splitlines())
        for folder in sorted(home.glob("VC/Tools/MSVC/*"))
        if _VERSION.fullmatch(folder.name) and (folder / "bin/Hostx64/x64/cl.exe").is_file()
    )


def accepted_toolsets(toolkit: Toolkit) -> range:
    """By their minors, from the header that nvcc puts first: toolset 14.44 is _MSC_VER 1944."""
    header = toolkit.root / "include/crt/host_config.h"
    text = header.read_text(encoding="utf-8", errors="replace") if header.is_file() else ""
    limits = _REFUSED_BY_NVCC.search(text)
    return range(int(limits[1]), int(limits[2])) if limits else _ANY_MINOR


def _minor(version: str) -> int | None:
    return int(found[1]) if (found := _VERSION.fullmatch(version)) else None


def _newest(accepted: range) -> Toolset | None:
    fitting = (one for one in installed_toolsets() if _minor(one.version) in accepted)
    return max(fitting, key=lambda one: tuple(map(int, one.version.split("."))), default=None)


def _enter(toolset: Toolset, variables: Mapping[str, str]) -> dict[str, str]:
    script = toolset.visual_studio / "VC/Auxiliary/Build/vcvarsall.bat"
    outside = {name: value for name, value in variables.items() if not _OF_A_PROMPT.fullmatch(name)}
    # The paths travel in variables, so that cmd reads each as one quoted word.
    helpers = {
        "_WHEELWELD_VCVARS": f'"{script}"',
        "_WHEELWELD_READER": f'"{sys.executable}"',
        "VSCMD_SKIP_SENDTELEMETRY": "1",
    }
    command = [os.environ.get("COMSPEC", "cmd.exe"), "/d", "/c"]
    command += ["%_WHEELWELD_VCVARS%", "x64", f"-vcvars_ver={toolset.version}"]
    command += ["&&", "%_WHEELWELD_READER%", "-I", "-c", _PRINT_VARIABLES]
    try:
        said, _, printed = process.run(command, env=outside | helpers).strip().rpartition("\n")
    except process.CommandError as error:
        said, printed = error.output, "{}"
    entered: dict[str, str] = json.loads(printed)
    if entered.get("VCTOOLSVERSION") != toolset.version:  # It may fail with the status 0.
        cause = f"did not select the toolset {toolset.version}:\n{process.tail(said)}"
        raise WheelweldError(cause, file=script)
    # Python gives every name in upper case, where CMake's CUDAToolkit_ROOT was not.
    spelling = {name.upper(): name for name in outside}
    return {spelling.get(name, name): v for name, v in entered.items() if name not in helpers}


def _none_accepted(toolkit: Toolkit, accepted: range) -> WheelweldError:
    present = ", ".join(sorted({toolset.version for toolset in installed_toolsets()}))
    return WheelweldError(
        f"the nvcc of CUDA {toolkit.version} accepts the MSVC toolsets 14.{accepted[0]} to "
        f"14.{accepted[-1]}, and Visual Studio has {present}",
        fix="add one of those in the Visual Studio Installer, under Individual components",
    )
