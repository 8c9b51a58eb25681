"""The merged wheel's METADATA, WHEEL and entry_points.txt."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import groupby

from merge_wheels._errors import MergeError
from merge_wheels._formats.names import WheelName, canonical, release_of
from merge_wheels._plan.requirements import Requirements, merge_requirements, needs_of_major
from merge_wheels._plan.torch_requirements import torch_needs, torch_notes
from merge_wheels._read.inputs import Input
from merge_wheels._read.requires_dist import Need
from merge_wheels._read.wheel import Headers

EntryPoints = dict[str, dict[str, str]]

_JOINED_FIELDS = ("License-File", "Dynamic", "Provides-Extra")
_REWRITTEN_FIELDS = ("Metadata-Version", "Name", "Version", "Requires-Python", "Requires-Dist")


def merged_metadata(builds: Sequence[Input], name: WheelName, notes: list[str]) -> Headers:
    inputs = [build.wheel.metadata for build in builds]
    merged = deepcopy(inputs[-1])

    def joined(field: str) -> list[str]:
        return list(dict.fromkeys(value for own in reversed(inputs) for value in own.all(field)))

    # 2.1 brought Provides-Extra.
    merged.set("Metadata-Version", [max("2.1", *joined("Metadata-Version"), "", key=release_of)])
    merged.set("Name", [name.project])
    merged.set("Version", [name.version])
    if len(pythons := joined("Requires-Python")) > 1:
        notes.append(f"Requires-Python differs, and is now {','.join(pythons)}")
    merged.set("Requires-Python", [",".join(pythons)] if pythons else [])
    for field in _JOINED_FIELDS:
        if (values := joined(field)) != merged.all(field):
            merged.set(field, values)

    requirements = _merged_requirements(builds, name.project)
    notes += torch_notes(builds)
    extras: dict[str, str] = {}
    for extra in (*merged.all("Provides-Extra"), *requirements.new_extras):
        extras.setdefault(canonical(extra), extra)
    merged.set("Provides-Extra", extras.values())
    merged.set("Requires-Dist", requirements.lines)
    notes += requirements.notes

    handled = {field.lower() for field in (*_JOINED_FIELDS, *_REWRITTEN_FIELDS)}
    fields = {field for own in inputs for field, _ in own.fields if field.lower() not in handled}
    differing = [f for f in sorted(fields) if any(own.all(f) != merged.all(f) for own in inputs)]
    if any(own.body != merged.body for own in inputs):
        differing.append("the description")
    if differing:
        notes.append(f"METADATA differs in {', '.join(differing)}: kept {builds[-1].variant}'s")
    for old in dict.fromkeys(build.wheel.name.project for build in builds):
        if canonical(old) != canonical(name.project):
            notes.append(
                f"importlib.metadata now knows {old} as {name.project}. The two share files, so "
                f"its users should uninstall {old} first"
            )
    return merged


def _merged_requirements(builds: Sequence[Input], project: str) -> Requirements:
    needs, floors = {}, {}
    for major, group in groupby(builds, lambda build: build.variant.of_major):
        own = list(group)
        needs[major] = needs_of_major([_renamed_needs(build, project) for build in own])
        needs[major] += [*torch_needs(builds), *torch_needs(own)]
        if stated := [build.floor for build in own if build.floor]:
            floors[major] = max(stated, key=release_of)
    stamps = [build.stamp for build in builds if build.stamp]
    return merge_requirements(project, needs, floors, stamps)


def _renamed_needs(build: Input, project: str) -> list[Need]:
    """An extra may require other extras of its own project, which `--name` renames."""
    old = canonical(build.wheel.name.project)
    if old == canonical(project):
        return build.needs
    return [need.but(project=project) if need.project == old else need for need in build.needs]


def merged_wheel_file(builds: Sequence[Input], name: WheelName) -> bytes:
    inputs = [build.wheel.wheel_file for build in builds]
    merged = deepcopy(inputs[-1])
    pure = all(own.get("Root-Is-Purelib").lower() == "true" for own in inputs)
    merged.set("Root-Is-Purelib", ["true" if pure else "false"])
    merged.set("Build", [name.build] if name.build else [])
    merged.set(
        "Tag",
        (
            f"{python}-{abi}-{platform}"
            for python in name.python.split(".")
            for abi in name.abi.split(".")
            for platform in name.platform.split(".")
        ),
    )
    return merged.encode()


def shared_entry_points(builds: Sequence[Input]) -> EntryPoints:
    """An installer writes the scripts before any major is known, so all must agree on them."""
    newest = _entry_points(builds[-1])
    for build in builds[:-1]:
        differing = _flat(_entry_points(build)) ^ _flat(newest)
        if differing:
            names = ", ".join(sorted({f"[{group}] {name}" for group, name, _ in differing}))
            raise MergeError(
                f"{build.wheel.path} and {builds[-1].wheel.path} differ in entry_points.txt "
                f"({names}); declare the same entry points for every major"
            )
    return newest


def encode_entry_points(groups: EntryPoints) -> bytes:
    sections = (
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
        for group, points in groups.items()
    )
    return "\n".join(sections).encode()


def _flat(groups: EntryPoints) -> set[tuple[str, str, str]]:
    return {(group, *point) for group, points in groups.items() for point in points.items()}


def _entry_points(build: Input) -> EntryPoints:
    member = build.wheel.info.get("entry_points.txt")
    if member is None:
        return {}
    groups: EntryPoints = {}
    group = None
    for line in map(str.strip, member.text().splitlines()):
        name, equals, target = map(str.strip, line.partition("="))
        if not line or line.startswith(("#", ";")):
            continue
        if line.startswith("[") and line.endswith("]"):
            group = groups.setdefault(line[1:-1], {})
        elif group is None or not equals or group.setdefault(name, target) != target:
            raise MergeError(f"{member} has a malformed or repeated line: {line[:60]!r}")
    return groups
