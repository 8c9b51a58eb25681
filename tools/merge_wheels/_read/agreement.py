"""Making sure that the inputs are builds of one thing, and naming the result."""

import re
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations

from merge_wheels._errors import Faults, MergeError
from merge_wheels._formats import names
from merge_wheels._formats.documents import MANIFEST_FILE
from merge_wheels._formats.names import WheelName
from merge_wheels._formats.variant import Variant
from merge_wheels._read.inputs import Input
from merge_wheels._read.modules import BINARY_SUFFIX
from merge_wheels._read.wheel import Wheel

_VERSIONED = re.compile(r"(manylinux|musllinux|macosx)_(\d+)_(\d+)_(.+)")
_LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_ONLY_WHERE_BUILT = (999, 0)  # a plain `linux` tag promises less than any manylinux

_Kind = tuple[str, str]  # system and architecture


def refuse_if_merged(wheel: Wheel) -> None:
    advice = "pass each major's own wheel"
    if MANIFEST_FILE in wheel.info:
        raise MergeError(f"{wheel.path}: is already a merged wheel; {advice}")
    seen: dict[str, str] = {}
    for path in wheel.root:
        if path.endswith((".so", ".pyd")) and (found := _variant_folder(path)):
            package, folder = found
            if seen.setdefault(package, folder) != folder:
                raise MergeError(
                    f"{wheel.path}: is already a merged wheel, with builds in "
                    f"{package}/{seen[package]} and {package}/{folder}; {advice}"
                )


def _variant_folder(path: str) -> tuple[str, str] | None:
    """`pkg/cu12/m.so` gives `pkg` and `cu12`."""
    package = path.rpartition("/")[0]
    while "/" in package:
        package, _, folder = package.rpartition("/")
        if (variant := Variant.parse(folder)) and variant.label == folder:
            return package, folder
    return None


def check_agreement(wheels: Sequence[Wheel], name: str | None, faults: Faults) -> None:
    def differ(what: str, key: Callable[[Wheel], Hashable], show: Callable[[Wheel], str]) -> bool:
        if len(set(map(key, wheels))) < 2:
            return False
        values = "; ".join(f"{wheel.path} has {show(wheel)}" for wheel in wheels)
        faults.append(f"the inputs differ in {what}: {values}")
        return True

    def project(wheel: Wheel) -> str:
        return names.canonical(wheel.name.project)

    def base(wheel: Wheel) -> str:
        return names.split_project(project(wheel))[0]

    def tag_set(tags: str) -> frozenset[str]:
        return frozenset(tags.split("."))

    if not differ("project", base, project) and name is None and wheels:
        differ(f"name (merge them with --name {base(wheels[0])})", project, project)
    differ("version", lambda w: names.version_key(w.name.version), lambda w: w.name.version)
    differ("Python tag", lambda w: tag_set(w.name.python), lambda w: w.name.python)
    differ("ABI", lambda w: tag_set(w.name.abi), lambda w: w.name.abi)
    if wheels and _strictest_platform(wheels) is None:
        differ("platform or architecture", lambda w: w.name.platform, lambda w: w.name.platform)
    elif all(map(_machines, wheels)):
        differ("the architecture of their extensions", _machines, _machines)
    for wheel in wheels:
        _check_tags(wheel, faults)


def check_distinct(builds: Sequence[Input], faults: Faults) -> None:
    for one, other in combinations(builds, 2):
        pair = f"{one.wheel.path} and {other.wheel.path}"
        if one.variant == other.variant:
            faults.append(f"{pair} are both for {one.variant}; pass one wheel for each variant")
        elif one.variant.fits(other.variant):
            faults.append(
                f"{pair} are for {one.variant} and {other.variant}, which overlap; "
                "say which torch the first was built against, as in "
                f"{other.variant}=PATH, or leave one out"
            )
        elif not (one.stamp and other.stamp) and _compiled(one.wheel) == _compiled(other.wheel):
            faults.append(
                f"{pair} hold the same binaries, and no stamp vouches for them: one is probably "
                "a stale build; build each major in a clean tree"
            )


def check_bindings_use(builds: Sequence[Input], faults: Faults) -> None:
    """The selector goes either by the bindings or by the machine."""
    without = [build for build in builds if build.floor is None]
    if without and (using := [build.wheel.path for build in builds if build.floor]):
        why = "is stamped as needing" if without[0].stamp else "is for torch and requires"
        faults.append(
            f"{without[0].wheel.path} {why} no cuda-bindings, and {using[0]} is not; "
            "build every major from the same source, with the same wheelweld"
        )


def merged_name(builds: Sequence[Input], name: str | None) -> WheelName:
    wheels = [build.wheel for build in builds]
    newest = wheels[-1].name
    return newest._replace(
        project=name or newest.project,
        version=names.split_version(newest.version)[0],
        build=newest.build if all(wheel.name.build == newest.build for wheel in wheels) else "",
        platform=_strictest_platform(wheels) or newest.platform,
    )


def _machines(wheel: Wheel) -> str:
    found = {
        f"{binary.format} machine {binary.machine:#x}"
        for member in wheel.members()
        if (binary := member.binary) and binary.has_module_init and binary.machine
    }
    return ", ".join(sorted(found))


def _compiled(wheel: Wheel) -> set[tuple[str, str]]:
    """The paths and digests of a wheel's binaries, or of all its files if it has no binaries."""
    files = [*wheel.root.items(), *wheel.data.items()]
    binaries = [(path, file) for path, file in files if file.binary or BINARY_SUFFIX.search(path)]
    # NAME.libs/ bears the project's name, which may hold the label.
    return {(path.rpartition(".libs/")[2], file.digest) for path, file in binaries or files}


def _check_tags(wheel: Wheel, faults: Faults) -> None:
    """A renamed file must not pass for another Python or architecture."""
    tags = [tag.split("-") for tag in wheel.wheel_file.all("Tag") if tag.count("-") == 2]
    inside = [{part for tag in tags for part in tag[at].split(".")} for at in range(3)]
    name = wheel.name
    architectures = {_parse_platform(tag)[0][1] for tag in name.platform.split(".")}
    if tags and not (
        inside[0] >= set(name.python.split("."))
        and inside[1] >= set(name.abi.split("."))
        and {_parse_platform(tag)[0][1] for tag in inside[2]} >= architectures
    ):
        listed = ", ".join(wheel.wheel_file.all("Tag"))
        faults.append(f"{wheel.path}: its WHEEL file has other tags than its name: {listed}")


def _strictest_platform(wheels: Sequence[Wheel]) -> str | None:
    """The platform tags that hold for all `wheels`, or None if there is no such system."""
    supported = [_by_kind(wheel.name.platform) for wheel in wheels]
    tags: list[str] = []
    for kind in supported[-1]:
        if all(kind in kinds for kinds in supported):
            strictest = max(reversed(supported), key=lambda kinds: min(kinds[kind].values()))
            tags += strictest[kind]
    return ".".join(tags) or None


def _by_kind(platform: str) -> dict[_Kind, dict[str, tuple[int, int]]]:
    kinds: dict[_Kind, dict[str, tuple[int, int]]] = {}
    for tag in platform.split("."):
        kind, version = _parse_platform(tag)
        kinds.setdefault(kind, {})[tag] = version
    return kinds


def _parse_platform(tag: str) -> tuple[_Kind, tuple[int, int]]:
    if match := _VERSIONED.fullmatch(tag):
        return (match[1], match[4]), (int(match[2]), int(match[3]))
    system, _, architecture = tag.partition("_")
    if system in _LEGACY or system == "linux":
        return ("manylinux", architecture), _LEGACY.get(system, _ONLY_WHERE_BUILT)
    return (system, architecture or system), (0, 0)
