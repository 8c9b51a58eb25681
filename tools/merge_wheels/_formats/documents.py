"""The JSON files in `.dist-info`: one build's stamp, and a merged wheel's manifest."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from merge_wheels._errors import MergeError
from merge_wheels._formats.names import is_project_name, release_of
from merge_wheels._formats.variant import Variant

STAMP_FILE = "wheelweld-stamp.json"
MANIFEST_FILE = "wheelweld-manifest.json"
# In a wheel of one build: the entry points as they were before the merge added its own.
OWN_ENTRY_POINTS_FILE = "wheelweld-entry-points.txt"
# Format 2 brought builds with no bindings, and the toolkit's libraries. A document that has
# neither is still written in format 1, which older releases read.
_FORMAT = 2

_Parsed = TypeVar("_Parsed")


def encode_document(fields: Mapping[str, object], format_number: int) -> bytes:
    return b"".join(_document_parts(fields, format_number))


def _document_parts(fields: Mapping[str, object], format_number: int) -> Iterator[bytes]:
    tokens = json.JSONEncoder(indent=1).iterencode({"format": format_number, **fields})
    while part := "".join(islice(tokens, 4096)):
        yield part.encode()
    yield b"\n"


def decode_document(source: str, text: str, parse: Callable[[Any], _Parsed]) -> _Parsed:
    try:
        document = json.loads(text)
        if document["format"] > _FORMAT:
            raise MergeError(
                f"{source} has format {document['format']}, and this release reads up to "
                f"{_FORMAT}; upgrade wheelweld"
            )
        return parse(document)
    except KeyError as error:
        raise MergeError(f"{source} lacks the key {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise MergeError(f"{source} is malformed: {error}") from None


@dataclass(frozen=True)
class Stamp:
    """What a build was made against. It holds no paths and no dates, so builds can reproduce."""

    cuda_major: int
    toolkit: str  # X.Y, from cuda.h
    bindings: str | None  # the cuda-bindings of the build, if it had any
    bindings_floor: str | None  # the oldest that it may run beside; None if it needs none
    dev: bool = False
    built_with: Mapping[str, str] = field(default_factory=dict, hash=False)
    # The toolkit's shared libraries that it links: file name -> the extra of cuda-toolkit
    libraries: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def variant(self) -> Variant:
        return Variant(self.cuda_major)


def format_of(stamp: Stamp | None) -> int:
    """The oldest format that can hold it."""
    is_plain = stamp is None or (stamp.bindings and stamp.bindings_floor and not stamp.libraries)
    return 1 if is_plain else 2


def stamp_to_json(stamp: Stamp) -> dict[str, object]:
    return {
        "cuda_major": stamp.cuda_major,
        "toolkit": stamp.toolkit,
        "bindings": stamp.bindings,
        "bindings_floor": stamp.bindings_floor,
        "dev": stamp.dev,
        "built_with": dict(sorted(stamp.built_with.items())),
        **({"libraries": dict(sorted(stamp.libraries.items()))} if stamp.libraries else {}),
    }


def stamp_from_json(fields: Any) -> Stamp:
    stamp = Stamp(
        fields["cuda_major"],
        fields["toolkit"],
        fields["bindings"],
        fields["bindings_floor"],
        bool(fields.get("dev")),
        {str(key): str(value) for key, value in fields.get("built_with", {}).items()},
        dict(fields.get("libraries", {})),
    )
    check_stamp(stamp)
    return stamp


def check_stamp(stamp: Stamp) -> None:
    """Raise ValueError if the stamp contradicts itself."""
    if type(stamp.cuda_major) is not int or stamp.cuda_major < 1:
        raise ValueError(f"cuda_major is {stamp.cuda_major!r}, which is no CUDA major")
    versions = {
        "toolkit": stamp.toolkit,
        "bindings": stamp.bindings,
        "bindings_floor": stamp.bindings_floor,
    }
    for key, version in versions.items():
        if version is None and key != "toolkit":
            continue
        is_plain = isinstance(version, str) and re.fullmatch(r"[\w.+]+", version)
        if not is_plain or release_of(str(version))[:1] != (stamp.cuda_major,):
            raise ValueError(f"{key} is {version!r}, which is not of CUDA {stamp.cuda_major}")
    if stamp.bindings_floor and not re.fullmatch(r"[0-9]+(\.[0-9]+)*", stamp.bindings_floor):
        raise ValueError(
            f"bindings_floor is {stamp.bindings_floor!r}; "
            f"write release numbers alone, such as {stamp.cuda_major}.0.0"
        )
    for name, extra in stamp.libraries.items():
        if not re.fullmatch(r"[\w.+-]+", name) or not is_project_name(extra):
            raise ValueError(f"libraries has {name!r}: {extra!r}, which is no file name and extra")


@dataclass(frozen=True)
class Manifest:
    """What a merged wheel holds, as it is stored. The mappings have one entry for each major."""

    majors: tuple[int, ...]
    stamps: Mapping[int, Stamp | None]
    floors: Mapping[int, str | None]  # the oldest cuda-bindings that the selector accepts, if any
    files: Mapping[int, Mapping[str, str]]  # original name -> member, unless all share it in place
    preloads: Mapping[int, tuple[str, ...]]  # libraries that are loaded ahead of their users
    added: tuple[str, ...]  # the members that no input had: stubs, the selector, copies for tools

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(map(Variant, self.majors))


@dataclass(frozen=True)
class ManifestFile:
    """It has a line for each file of each build, so it is encoded in parts."""

    manifest: Manifest
    executable: bool = False

    def parts(self) -> Iterator[bytes]:
        return _manifest_parts(self.manifest)


def _manifest_parts(manifest: Manifest) -> Iterator[bytes]:
    builds = [
        {
            "cuda_major": major,
            "bindings_floor": manifest.floors[major],
            "stamp": stamp_to_json(stamp) if (stamp := manifest.stamps[major]) else None,
            "files": _sorted_by_key(manifest.files[major]),
            "preloads": manifest.preloads[major],
        }
        for major in manifest.majors
    ]
    format_number = max(map(format_of, manifest.stamps.values()))
    return _document_parts({"builds": builds, "added": sorted(manifest.added)}, format_number)


def _sorted_by_key(files: Mapping[str, str]) -> dict[str, str]:
    return {name: files[name] for name in sorted(files)}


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
