"""The manifest: a merged wheel's majors, and where each major's files went."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from merge_wheels._formats.documents import encode_document
from merge_wheels._formats.stamp import Stamp, format_of, stamp_from_json, stamp_to_json


@dataclass(frozen=True)
class Manifest:
    """What a merged wheel holds. The mappings have one entry for each major."""

    majors: tuple[int, ...]
    stamps: Mapping[int, Stamp | None]
    floors: Mapping[int, str | None]  # the oldest cuda-bindings that the selector accepts, if any
    files: Mapping[int, Mapping[str, str]]  # original name -> member, unless all share it in place
    preloads: Mapping[int, tuple[str, ...]]  # libraries that are loaded ahead of their users
    added: tuple[str, ...]  # the members that no input had: stubs, the selector, copies for tools


def encode_manifest(manifest: Manifest) -> bytes:
    builds = [
        {
            "cuda_major": major,
            "bindings_floor": manifest.floors[major],
            "stamp": stamp_to_json(stamp) if (stamp := manifest.stamps[major]) else None,
            "files": dict(sorted(manifest.files[major].items())),
            "preloads": manifest.preloads[major],
        }
        for major in manifest.majors
    ]
    format_number = max(map(format_of, manifest.stamps.values()))
    return encode_document({"builds": builds, "added": sorted(manifest.added)}, format_number)


def manifest_from_json(document: Any) -> Manifest:
    builds = {int(build["cuda_major"]): build for build in document["builds"]}
    if not builds:
        raise ValueError("it lists no builds")
    return Manifest(
        majors=tuple(sorted(builds)),
        stamps={
            major: stamp_from_json(build["stamp"]) if build["stamp"] else None
            for major, build in builds.items()
        },
        floors={
            major: None if build["bindings_floor"] is None else str(build["bindings_floor"])
            for major, build in builds.items()
        },
        files={
            major: {name: str(member) for name, member in build["files"].items()}
            for major, build in builds.items()
        },
        preloads={major: tuple(map(str, build["preloads"])) for major, build in builds.items()},
        added=tuple(map(str, document["added"])),
    )
