"""Cutting a merged wheel into one wheel for each major, a common one, and one in front of them.

A file's wheel follows from its path. If it could move between wheels from one release to the next,
an upgrade would install it from the one, and then remove it with the other.
"""

import hashlib
from collections.abc import Mapping, Sequence
from copy import deepcopy

from merge_wheels._formats.documents import Manifest, Split
from merge_wheels._formats.names import WheelName, canonical
from merge_wheels._formats.variant import Variant
from merge_wheels._plan.layout import Layout
from merge_wheels._read.requires_dist import parse_need
from merge_wheels._read.wheel import Headers
from merge_wheels._write.wheel import Content

IMPORT_FIELDS = ("Import-Name", "Import-Namespace")  # no two installed projects may share these


def split_of(layout: Layout, name: WheelName) -> Split:
    hasher = hashlib.sha256()
    for variant, files in layout.tree.files.items():
        for path in sorted(files):
            hasher.update(f"{variant} {layout.place(variant, path)} {files[path].digest}".encode())
    return Split(name.project, f"{name.version} {hasher.hexdigest()[:16]}")


def marker_path(layout: Layout, variant: Variant) -> str:
    """Of the file by which the selector knows that a major's wheel is there, and of its set."""
    return f"{layout.selector}/{variant.of_major}.txt"


def split_wheels(
    members: Mapping[str, Content],
    manifest: Manifest,
    layout: Layout,
    name: WheelName,
    metadata: Headers,
) -> dict[WheelName, dict[str, Content]]:
    """The members of each wheel, the front wheel first."""
    assert manifest.split
    front, *own_projects, common = manifest.split_projects
    projects = dict(zip(manifest.majors, own_projects, strict=True))
    majors = _majors_of_members(manifest, layout)
    wheels: dict[str, dict[str, Content]] = {project: {} for project in manifest.split_projects}
    for path, content in members.items():
        if path.startswith(f"{name.stem}.dist-info/") and not path.endswith("/entry_points.txt"):
            homes = list(wheels)
        else:
            homes = [projects[majors[path]] if path in majors else common]
        for project in homes:
            wheels[project][_renamed(path, name, project)] = content

    described = {front: _describe(metadata, name, front, own_projects, manifest.majors)}
    for major, project in projects.items():
        described[project] = _describe(metadata, name, project, [common], [major])
    described[common] = _describe_common(metadata, common)
    for project, own in described.items():
        wheels[project][f"{name._replace(project=project).stem}.dist-info/METADATA"] = own.encode()
    return {name._replace(project=project): files for project, files in wheels.items()}


def _majors_of_members(manifest: Manifest, layout: Layout) -> dict[str, int]:
    """Those whose names are one major's: by a label, or by the hash of a repair tool."""
    users: dict[str, set[int]] = {}
    for build in manifest.builds:
        users[marker_path(layout, build.variant)] = {build.variant.major}
        for original, member in build.files.items():
            is_labelled = member != original and not member.startswith(f"{layout.selector}/")
            if is_labelled or ".libs/" in member:
                users.setdefault(member, set()).add(build.variant.major)
    return {member: min(majors) for member, majors in users.items() if len(majors) == 1}


def _renamed(path: str, name: WheelName, project: str) -> str:
    if path.startswith((f"{name.stem}.dist-info/", f"{name.stem}.data/")):
        return name._replace(project=project).stem + path.removeprefix(name.stem)
    return path


def _describe(
    merged: Headers, name: WheelName, project: str, needed: Sequence[str], majors: Sequence[int]
) -> Headers:
    """With the merged wheel's requirements, less the extras of other majors.

    A major's own cannot be required outright: the front wheel installs all majors together.
    """

    def is_of_another_major(extra: str) -> bool:
        labels = filter(None, map(Variant.parse, canonical(extra).split("-")))
        return project != name.project and any(label.major not in majors for label in labels)

    lines = [f"{other}=={name.version}" for other in needed]
    for need in map(parse_need, merged.all("Requires-Dist")):
        if not (need.extras and all(map(is_of_another_major, need.extras))):
            is_own = need.project == canonical(name.project)
            lines.append(need.but(project=project).text if is_own else need.text)
    own = deepcopy(merged)
    own.set("Name", [project])
    own.set("Requires-Dist", lines)
    own.set(
        "Provides-Extra", (e for e in merged.all("Provides-Extra") if not is_of_another_major(e))
    )
    for field in IMPORT_FIELDS:
        own.set(field, [])
    return own


def _describe_common(merged: Headers, project: str) -> Headers:
    own = deepcopy(merged)
    own.set("Name", [project])
    own.set("Requires-Dist", [])
    own.set("Provides-Extra", [])
    return own
