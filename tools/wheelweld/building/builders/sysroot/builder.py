"""The builder that makes a manylinux wheel with no container, and refuses an unportable one."""

import os
import re
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from wheelweld.building.binaries import read_binaries
from wheelweld.building.binary_guards import may_ship_native_code
from wheelweld.building.builder import (
    Artifact,
    Builder,
    BuildRequest,
    NativeCodeError,
    PureWheelError,
)
from wheelweld.building.builders.sysroot.cxx_runtime import STATIC_REFUSAL
from wheelweld.building.builders.sysroot.gcc import GLIBC, GLIBC_NAME, Gcc, provide_gcc
from wheelweld.building.builders.sysroot.pythons import oldest_system_python
from wheelweld.building.builders.sysroot.toolchains import users_flags
from wheelweld.building.diagnosis import BuildFailedError
from wheelweld.building.platform_tags import tagged_for_platform, with_installable_siblings
from wheelweld.building.repair import repair_wheel
from wheelweld.building.spec import NO_CACHE
from wheelweld.building.stamps import PYTHON
from wheelweld.checking.system import oldest_glibc
from wheelweld.config.platforms import host_platform
from wheelweld.console import Progress, first_few
from wheelweld.errors import WheelweldError

USE_A_CONTAINER = "release with `--builder cibuildwheel`, in an image that has what it needs"

_NOT_BY_CROSS_COMPILING = (
    "it cannot be cross-compiled: release this platform's part on a machine of its own, or with "
    "`--builder cibuildwheel` under QEMU"
)
# What a failed build may have printed, and the cure. The first that matches counts.
_FIXES = {
    re.escape(STATIC_REFUSAL): "drop -static-libstdc++, or release with `--builder cibuildwheel`",
    r"unsupported GNU version": f"{USE_A_CONTAINER}: an older gcc",
}
_CROSS_FIXES = {
    r"which needs QEMU|[Cc]an ?not run test applications|exe_wrapper is needed": (
        "install QEMU's user-mode emulator (Debian: `apt-get install qemu-user`)"
    ),
    r"Exec format error|skipping incompatible|file in wrong format": _NOT_BY_CROSS_COMPILING,
}
_NOT_FOUND = re.compile(
    r"fatal error: \S+: No such file|cannot find -l|Could NOT find|Dependency \S+ not found"
)
_IF_A_SYSTEM_LIBRARY = f"if that is a system library, {USE_A_CONTAINER}"


class SysrootBuilder:
    """`local` is a local builder that has `sysroot_toolchain`.

    Unless `accept_pure`, a wheel with no binary for its target raises `PureWheelError`.
    """

    def __init__(self, local: Builder, progress: Progress, *, accept_pure: bool = False) -> None:
        self._local = local
        self._progress = progress
        self._accept_pure = accept_pure

    def build(self, request: BuildRequest, output_dir: Path) -> Artifact:
        """The wheel comes repaired, as its siblings' builds need it."""
        spec, target = request.spec, request.spec.target
        assert target
        if unused := list(filter(os.environ.get, users_flags())):
            self._progress.note(f"{request.label}: a release does not use your {', '.join(unused)}")
        artifact = self._compile(request, output_dir / "unrepaired")
        _refuse_what_is_of_this_machine(request, artifact)
        if spec.is_cross:
            _refuse_binaries_for_this_machine(request, artifact)
        wheel = tagged_for_platform(spec, artifact.path, output_dir / "tagged", NO_CACHE)
        if wheel.name.endswith("-any.whl") and not self._accept_pure:
            raise PureWheelError(f"{request.label} has nothing compiled in it")
        with self._progress.task(f"{request.label}: repair"):
            gcc = provide_gcc(target.platform, self._progress)
            wheel = _repair(request, replace(artifact, path=wheel), gcc, output_dir)
        built_with = {**artifact.built_with, PYTHON: spec.python, "sysroot": f"glibc {GLIBC_NAME}"}
        importer = oldest_system_python(target, self._progress)
        return replace(artifact, path=wheel, built_with=built_with, importer=importer)

    def repair(self, request: BuildRequest, built: Artifact, output_dir: Path) -> Path:
        return built.path

    def _compile(self, request: BuildRequest, output_dir: Path) -> Artifact:
        if request.spec.is_cross:
            request = with_installable_siblings(request, output_dir / "siblings")
        try:
            return self._local.build(request, output_dir)
        except BuildFailedError as error:
            known = _FIXES | _CROSS_FIXES if request.spec.is_cross else _FIXES
            fixes = (fix for cause, fix in known.items() if re.search(cause, error.output))
            missing = _IF_A_SYSTEM_LIBRARY if _NOT_FOUND.search(error.cause) else ""
            error.fix = next(fixes, error.fix or missing)
            raise


def _refuse_what_is_of_this_machine(request: BuildRequest, artifact: Artifact) -> None:
    if outside := artifact.tools_used.of_this_machine:
        raise WheelweldError(
            f"{request.label} was built with {', '.join(first_few(outside, most=3))} of this "
            "machine, so it may not run on others",
            fix=USE_A_CONTAINER,
        )


def _refuse_binaries_for_this_machine(request: BuildRequest, artifact: Artifact) -> None:
    """One that the package ships ready-made is data, as it is under any builder."""
    shipped = set(map(os.path.basename, [*request.snapshot.files, *map(str, artifact.discovered)]))
    for path, binary in read_binaries(artifact.path).items():
        if binary.platform == host_platform().name and os.path.basename(path) not in shipped:
            raise WheelweldError(
                f"{request.label} holds {path}, which is for {binary.platform}",
                fix=_NOT_BY_CROSS_COMPILING,
            )


def _repair(request: BuildRequest, built: Artifact, gcc: Gcc, output_dir: Path) -> Path:
    try:
        repaired = repair_wheel(
            built.path,
            output_dir,
            siblings=request.sibling_wheels,
            exclude=built.tools_used.required_libraries,
            sysroot_dirs=gcc.library_dirs,
            allow_native=may_ship_native_code(request.spec.package),
        )
    except NativeCodeError:
        raise
    except WheelweldError as error:
        error.fix = USE_A_CONTAINER
        raise
    platforms = {tag.platform for tag in parse_wheel_filename(repaired.name)[3]}
    glibc = oldest_glibc(platforms)
    if platforms != {"any"} and not (glibc and glibc <= GLIBC):
        raise WheelweldError(
            f"{request.label} holds a binary that needs more than a system with glibc {GLIBC_NAME} "
            f"has: auditwheel makes it {min(platforms)}",
            fix=USE_A_CONTAINER,
        )
    return repaired
