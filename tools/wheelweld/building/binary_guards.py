"""Judging a wheel's binaries by their contents, whether the build compiled or copied them."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from wheelweld.building.binaries import GPU, Binary, Tie
from wheelweld.building.builder import BuildRequest, ToolsUsed
from wheelweld.building.native_flags import asking_for_native
from wheelweld.config.architectures import Architecture
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package
from wheelweld.config.versions import Cuda
from wheelweld.console import first_few
from wheelweld.cuda.add_ons import of_other_majors
from wheelweld.errors import WheelweldError

# The codes under which `wheelweld check` reports the same faults, and a package waives them.
_WRONG_MAJOR, _UNCOVERED_GPU, _NATIVE_CODE = "wrong-major", "uncovered-gpu", "native-code"

Binaries = Mapping[str, Binary]


def inspect_variant(request: BuildRequest, binaries: Binaries) -> list[str]:
    """Raise if a binary is of another major than the build. Returns the warnings."""
    package, cuda = request.spec.package, request.cuda
    assert cuda
    if misfits := _misfits(package, binaries, cuda.major, is_built_for_it=True):
        path, tie = misfits[0]
        raise WheelweldError(
            f"{request.label} holds {path}, which {tie.what} of {tie.majors}",
            fix="build that file with the toolkit in CUDA_PATH, or pick a ready-made one by "
            "WHEELWELD_BUILD_CUDA_MAJOR; or list only its major under cuda-majors",
            file=package.pyproject_file,
        )
    if _UNCOVERED_GPU in package.settings.waive:
        return []
    wanted = cuda.architectures
    if request.dev and request.kernels:  # which compiles for this machine's GPUs alone
        wanted = tuple(one for one in wanted if one in request.kernels.architectures)
    own = {
        path: b for path, b in binaries.items() if not _misfit(b, cuda.major, is_built_for_it=True)
    }
    return _architectures_left_out(own, wanted)


def refuse_add_ons_of_other_majors(
    request: BuildRequest, binaries: Binaries, used: ToolsUsed
) -> None:
    """libnccl.so.2 has that name under every major, so only its wheel's name tells."""
    package, cuda = request.spec.package, request.cuda
    assert cuda
    if _WRONG_MAJOR in package.settings.waive:
        return
    for library, project in of_other_majors(used.add_on_libraries, cuda.major).items():
        if linking := [path for path, binary in binaries.items() if library in binary.needed]:
            raise WheelweldError(
                f"{request.label} holds {linking[0]}, which links {library} of {project}",
                fix=f"require {project} only under its own major, and list this major's wheel "
                f"under `build-requires` in [tool.wheelweld.{cuda.variant}]",
                file=package.pyproject_file,
            )


def inspect_single_build(package: Package, binaries: Binaries, served: Sequence[Cuda]) -> list[str]:
    """The wheel of a package that is built once gets installed under each of `served`."""
    warnings = []
    for cuda in served:
        for path, tie in _misfits(package, binaries, cuda.major, is_built_for_it=False):
            fault = (
                f"is built once, for CUDA {cuda.major} too, "
                f"and holds {path}, which {tie.what} of {tie.majors}"
            )
            if package.settings.per_major is None:
                raise WheelweldError(
                    f"{package.name} {fault}",
                    fix="in [tool.wheelweld], list only that file's major under cuda-majors; or "
                    "set per-major = true and ship one for each major; or false if this is meant",
                    file=package.pyproject_file,
                )
            warnings.append(f"it {fault}")
    if _UNCOVERED_GPU not in package.settings.waive:
        # Which major's list applies is unknown, so only what they all have is asked for.
        lists = [set(cuda.architectures) for cuda in served if cuda.architectures]
        wanted = sorted(set.intersection(*lists)) if lists else []
        warnings += _architectures_left_out(binaries, wanted)
    return warnings


def may_ship_native_code(package: Package) -> bool:
    return _NATIVE_CODE in package.settings.waive


def refuse_native_code(request: BuildRequest, binaries: Binaries, used: ToolsUsed) -> None:
    """For a wheel that goes to other machines, which may lack this processor's instructions."""
    package = request.spec.package
    if may_ship_native_code(package):
        return
    fix = (
        "take that flag out of the build, or name a processor that all users have. If an option of "
        "the package does that, set it under `environment` or `config-settings` in [tool.wheelweld]"
    )
    if marked := [path for path, binary in binaries.items() if binary.is_native]:
        cause = f"holds {', '.join(first_few(marked, most=3))}, with code"
    elif used.unmarked_native and any(binary.platform != GPU for binary in binaries.values()):
        cause = f"had {' and '.join(used.unmarked_native)} compile"
        fix += f". If none of that code is in the wheel, waive {_NATIVE_CODE}"
    elif given := _given_native_on_windows(request, binaries, used):
        cause = f"was told by {' and '.join(given)} to compile"
        fix += f". If its compiler ignores the flag, as MSVC does, waive {_NATIVE_CODE}"
    else:
        return
    raise WheelweldError(
        f"{request.label} {cause} for this machine's processor alone, as with -march=native. "
        "On another it may stop with an illegal instruction",
        fix=fix,
        file=package.pyproject_file,
    )


def _given_native_on_windows(
    request: BuildRequest, binaries: Binaries, used: ToolsUsed
) -> list[str]:
    platform, settings = request.spec.platform or host_platform(), request.spec.settings
    if platform.os != "windows" or all(b.platform != platform.name for b in binaries.values()):
        return []
    names = asking_for_native({**os.environ, **settings.environment}, settings.config_settings)
    return sorted({*names, *used.given_native})


def _misfits(
    package: Package, binaries: Binaries, major: int, *, is_built_for_it: bool
) -> list[tuple[str, Tie]]:
    """The binaries that are not for `major`, unless each has a counterpart that is.

    A package may ship lib_cu12.so beside lib_cu13.so, and load the one that fits.
    """
    if _WRONG_MAJOR in package.settings.waive:
        return []
    ties = {p: _misfit(b, major, is_built_for_it=is_built_for_it) for p, b in binaries.items()}
    if not (misfits := [(path, tie) for path, tie in ties.items() if tie]):
        return []
    fitting = [path for path, tie in ties.items() if binaries[path].ties and not tie]
    # What a binary with no counterpart links is loaded under every major.
    copies = Counter(map(_without_majors, binaries))
    linked = {n for p, b in binaries.items() if copies[_without_majors(p)] == 1 for n in b.needed}
    linked -= set(map(posixpath.basename, fitting))
    covered = set(map(_without_majors, fitting))
    return [
        (path, tie)
        for path, tie in misfits
        if _without_majors(path) not in covered or posixpath.basename(path) in linked
    ]


def _misfit(binary: Binary, major: int, *, is_built_for_it: bool) -> Tie | None:
    for tie in binary.ties:
        if binary.platform == GPU:  # data, which every later driver loads as well
            is_wrong = is_built_for_it and tie.majors.are_newer_than(major)
        elif tie.is_built_in and not is_built_for_it:
            is_wrong = tie.majors.are_newer_than(major)
        else:
            is_wrong = not tie.majors.include(major)
        if is_wrong:
            return tie
    return None


def _without_majors(path: str) -> str:
    """Alike for cu12/libx.so and cu13/libx.so, and for x_cuda128.dll and x_cuda130.dll."""
    return re.sub(r"(?<!\d)1\d(\d|[._]\d)?(?!\d)", "#", path)


def _architectures_left_out(binaries: Binaries, wanted: Sequence[Architecture]) -> list[str]:
    """The driver picks an image from each fatbin, so each is judged on its own."""
    lacking: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, binary in binaries.items():
        for held in binary.fatbins:
            if missing := ", ".join(_missing_from(held, wanted)):
                lacking[", ".join(held), missing].append(path)
    warnings = []
    for (names, missing), (first, *others) in lacking.items():
        where = f"{first} and {len(others)} more" if others else first
        warnings.append(
            f"kernels in {where} are for {names}, and leave out {missing}, "
            "which the versions file lists under `architectures`"
        )
    return warnings


def _missing_from(held: Sequence[str], wanted: Sequence[Architecture]) -> Iterator[str]:
    for architecture in wanted:
        name = str(architecture)
        # sm_90a and sm_90f are machine code for an sm_90 GPU too.
        accepted = {name} if architecture.ptx else {name, f"{name}a", f"{name}f"}
        if accepted.isdisjoint(held):
            yield name
