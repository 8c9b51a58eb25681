"""Making sure that the inputs are builds of one thing, and naming the result."""

import re
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations

from merge_wheels._errors import Faults, MergeError
from merge_wheels._formats import names
from merge_wheels._formats.documents import MANIFEST_FILE
from merge_wheels._formats.names import WheelName
from merge_wheels._read.inputs import Input
from merge_wheels._read.modules import BINARY_SUFFIX
from merge_wheels._read.tags import check_tags, strictest_platform
from merge_wheels._read.wheel import Wheel

_MAJOR_FOLDER = re.compile(r"(.+)/(cu\d\d)/")


def refuse_if_merged(wheel: Wheel) -> None:
    advice = "pass each major's own wheel"
    if MANIFEST_FILE in wheel.info:
        raise MergeError(f"{wheel.path}: is already a merged wheel; {advice}")
    seen: dict[str, str] = {}
    for path in wheel.root:
        if path.endswith((".so", ".pyd")) and (match := _MAJOR_FOLDER.match(path)):
            package, folder = match.groups()
            if seen.setdefault(package, folder) != folder:
                raise MergeError(
                    f"{wheel.path}: is already a merged wheel, with builds in "
                    f"{package}/{seen[package]} and {package}/{folder}; {advice}"
                )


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
    if wheels and strictest_platform(wheels) is None:
        differ("platform or architecture", lambda w: w.name.platform, lambda w: w.name.platform)
    elif all(map(_machines, wheels)):
        differ("the architecture of their extensions", _machines, _machines)
    for wheel in wheels:
        check_tags(wheel, faults)


def check_distinct(builds: Sequence[Input], faults: Faults) -> None:
    for one, other in combinations(builds, 2):
        pair = f"{one.wheel.path} and {other.wheel.path}"
        if one.major == other.major:
            faults.append(f"{pair} are both for cu{one.major}; pass one wheel for each major")
        elif not (one.stamp and other.stamp) and _compiled(one.wheel) == _compiled(other.wheel):
            faults.append(
                f"{pair} hold the same binaries, and no stamp vouches for them: one is probably "
                "a stale build; build each major in a clean tree"
            )


def check_bindings_use(builds: Sequence[Input], faults: Faults) -> None:
    """The selector goes either by the bindings or by the machine."""
    without = [build.wheel.path for build in builds if build.floor is None]
    if without and (using := [build.wheel.path for build in builds if build.floor]):
        faults.append(
            f"{without[0]} is stamped as needing no cuda-bindings, and {using[0]} is not; "
            "build every major from the same source, with the same wheelweld"
        )


def merged_name(builds: Sequence[Input], name: str | None) -> WheelName:
    wheels = [build.wheel for build in builds]
    newest = wheels[-1].name
    return newest._replace(
        project=name or newest.project,
        version=names.split_version(newest.version)[0],
        build=newest.build if all(wheel.name.build == newest.build for wheel in wheels) else "",
        platform=strictest_platform(wheels) or newest.platform,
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
