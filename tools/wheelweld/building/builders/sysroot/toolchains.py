"""The pinned toolchain of a target, and how each kind of build backend is pointed at it."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from wheelweld import process
from wheelweld.building import archives
from wheelweld.building.builder import BuildRequest
from wheelweld.building.builders.sysroot.gcc import Gcc, provide_gcc
from wheelweld.building.builders.sysroot.pythons import (
    Prefix,
    cross_python,
    find_qemu,
    provide_python,
)
from wheelweld.building.toolchain import Compiler, Toolchain
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.cuda import pins
from wheelweld.cuda.layout import install_script
from wheelweld.cuda.torch import names_torch
from wheelweld.environments.cache import Kind, cache_folder
from wheelweld.errors import WheelweldError
from wheelweld.files import sha256, write_text

_CMAKE_FILE = Path(__file__).with_name("toolchain.cmake")
_EMULATOR = Path(__file__).with_name("emulator.sh")
# The parts of the cache that hold the toolchain, the toolkit, and a build's own folder.
_OF_A_BUILD: tuple[Kind, ...] = ("toolkits", "builds", "temporary")

# The user's values of these are for the machine's own compiler.
_OF_ANOTHER_COMPILER = """
    AR AS CC CPP CXX LD LDCXXSHARED LDSHARED NM OBJCOPY OBJDUMP RANLIB READELF STRIP CC_LD CXX_LD
    CUDAHOSTCXX NVCC_CCBIN COMPILER_PATH GCC_EXEC_PREFIX CONDA_BUILD_SYSROOT
    _CONDA_PYTHON_SYSCONFIGDATA_NAME _PYTHON_HOST_PLATFORM _PYTHON_SYSCONFIGDATA_NAME
""".split()  # noqa: SIM905
# With these, one commit would give other binaries in another shell.
_USERS_FLAGS = re.compile(
    r"(AR|AS|ASM|C|CPP|CUDA|CXX|F|LD|RUST)FLAGS|NVCC_(APPEND|PREPEND)_FLAGS|CUDAARCHS|"
    r"TORCH_CUDA_ARCH_LIST|CMAKE_(ARGS|BUILD_TYPE)|DIST_EXTRA_CONFIG|"
    r"SKBUILD_(CMAKE|INSTALL)_\w+"  # scikit-build-core's own names for CMake's settings
)
# And these lead to the headers and libraries of this machine.
_USERS_PATHS = """
    CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LD_LIBRARY_PATH LD_RUN_PATH LIBRARY_PATH
    CMAKE_INCLUDE_PATH CMAKE_LIBRARY_PATH CMAKE_PREFIX_PATH PKG_CONFIG_PATH PKG_CONFIG_SYSROOT_DIR
""".split()  # noqa: SIM905

_MESON_CROSS_FILE = """\
[host_machine]
system = 'linux'
cpu_family = '{machine}'
cpu = '{machine}'
endian = 'little'

[properties]
needs_exe_wrapper = true

[binaries]
c = 'gcc'
cpp = 'g++'
cuda = 'nvcc'
ar = 'ar'
strip = 'strip'
pkg-config = 'pkg-config'
"""


def why_unavailable(package: Package, target: Target) -> str | None:
    """Why no pinned toolchain builds `package` for `target` on this machine. None if one does."""
    here, sets = host_platform(), pins.pinned_sets()
    if pins.gcc_set(here.name, target.platform.name) not in sets:
        return f"the sysroot toolchain cannot compile for {target.platform.name} on {here.name}"
    for platform in (target.platform, here):
        if pins.python_set(platform.name, target.python) not in sets:
            return f"the sysroot toolchain has no Python {target.python} for {platform.name}"
    tables = [package.settings.of_every_variant, *package.settings.of_variant.values()]
    requires = [*package.build_requires, *(line for t in tables for line in t.build_requires)]
    if target.platform != here and any(map(names_torch, requires)):
        return f"{package.name} cannot be cross-compiled, as its build links this machine's torch"
    return None


def users_flags() -> list[str]:
    """The variables of this shell that a release does without."""
    return sorted(filter(_USERS_FLAGS.fullmatch, os.environ))


def sysroot_toolchain(request: BuildRequest, progress: Progress) -> Toolchain:
    """A release is confined to it. A local build may take more from the machine."""
    spec = request.spec
    target = spec.target or Target(host_platform(), spec.python)
    if obstacle := why_unavailable(spec.package, target):
        raise WheelweldError(obstacle, fix="build with `--toolchain machine`")
    gcc, python = provide_gcc(target.platform, progress), provide_python(target, progress)
    runs_here = python
    if spec.is_cross:
        runs_here = cross_python(
            provide_python(replace(target, platform=host_platform()), progress), python
        )
    folders = {gcc.root: "gcc", python.root: "python", runs_here.root: "python"}
    if toolkit := request.toolkit:
        folders |= {toolkit.root: "cuda", toolkit.root.resolve(): "cuda"}
    toolchain = Toolchain(
        runs_here.python,
        f"linux_{target.platform.machine}",
        Compiler(_name_of(gcc), (gcc.root.name, sha256(_CMAKE_FILE))),
        nvcc_host=str(gcc.programs / "g++"),
        programs=gcc.programs,
        variables={
            "CC": "gcc",
            "CXX": "g++",
            "CMAKE_TOOLCHAIN_FILE": str(_CMAKE_FILE),
            "WHEELWELD_SYSROOT": str(gcc.sysroot),
            "PKG_CONFIG_LIBDIR": str(gcc.sysroot / "usr/lib64/pkgconfig"),
        },
        withheld=_OF_ANOTHER_COMPILER,
        folders=folders,
    )
    if spec.is_cross:
        toolchain = _for_cross_compiling(toolchain, gcc, python, spec.package, progress)
    if spec.target is None:
        return toolchain
    own = [*map(cache_folder, _OF_A_BUILD), request.snapshot.root]
    return replace(
        toolchain,
        variables={**toolchain.variables, **archives.REPRODUCIBLE},
        withheld=[*toolchain.withheld, *users_flags(), *_USERS_PATHS],
        confined_to=[str(folder.resolve()) for folder in own],
    )


def _for_cross_compiling(
    toolchain: Toolchain, gcc: Gcc, python: Prefix, package: Package, progress: Progress
) -> Toolchain:
    """`gcc` and `python` are the target's."""
    native, qemu = provide_gcc(host_platform(), progress), find_qemu(gcc.platform)
    helpers = _cross_helpers(gcc, has_qemu=bool(qemu))
    variables = {
        "_PYTHON_HOST_PLATFORM": gcc.platform.sysconfig_name,
        "_PYTHON_SYSCONFIGDATA_NAME": python.build_settings.stem,
        # For programs that only the build runs.
        "CC_FOR_BUILD": shlex.quote(str(native.programs / "gcc")),
        "CXX_FOR_BUILD": shlex.quote(str(native.programs / "g++")),
        # FindPython then asks the interpreter for SOABI. The toolchain file is too late for it.
        "CMAKE_ARGS": "-DCMAKE_POLICY_DEFAULT_CMP0190=NEW",
        "WHEELWELD_CROSS_PROCESSOR": gcc.platform.machine,
        "WHEELWELD_CROSS_EMULATOR": str(helpers / "emulator"),
        "WHEELWELD_QEMU": qemu or "",
        "WHEELWELD_QEMU_LIBRARIES": str(gcc.own_libraries),
        "QEMU_LD_PREFIX": str(gcc.sysroot),
    }
    settings = {}
    if "meson-python" in package.build_requires:
        settings["setup-args"] = f"--cross-file={helpers / 'cross.ini'}"
    return replace(
        toolchain, variables={**toolchain.variables, **variables}, config_settings=settings
    )


def _name_of(gcc: Gcc) -> str:
    return process.run([gcc.programs / "g++", "--version"]).partition("\n")[0]


def _cross_helpers(gcc: Gcc, *, has_qemu: bool) -> Path:
    """The folder with the emulator script, and Meson's cross file."""

    def make(draft: Path, final: Path) -> None:
        install_script(_EMULATOR, draft / "emulator")
        text = _MESON_CROSS_FILE.format(machine=gcc.platform.machine)
        if has_qemu:  # Meson runs its own test programs through any that it is given
            text += "exe_wrapper = '@DIRNAME@/emulator'\n"
        write_text(draft / "cross.ini", text)

    made_from = sha256(_EMULATOR), _MESON_CROSS_FILE, has_qemu
    return pins.cached(f"cross-{gcc.platform.name}", made_from, make)
