"""The JSON files in `.dist-info`: one build's stamp, and a merged wheel's manifest."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from merge_wheels._errors import MergeError
from merge_wheels._formats.names import is_project_name, list_variants, release_of
from merge_wheels._formats.variant import Variant

STAMP_FILE = "wheelweld-stamp.json"
MANIFEST_FILE = "wheelweld-manifest.json"
# In a wheel of one major: the entry points as they were before the merge added its own.
OWN_ENTRY_POINTS_FILE = "wheelweld-entry-points.txt"
# Format 2 brought builds with no bindings and the toolkit's libraries, 3 torch and split sets, and
# 4 add-ons. A document is written in the oldest format that holds it, for older releases.
_FORMAT = 4

_INSTALLED_PATH = r"(\w[\w.+-]*/)+\w[\w.+-]*"
_ONE_MAJOR = r"[a-z0-9]+(-[a-z0-9]+)*==[0-9]+\.\*"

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
    torch: str | None = None  # the version of torch, if it uses the C++ ABI
    torch_floor: str | None = None  # the oldest torch, if it uses the stable ABI alone
    # Those that it links from NVIDIA's other wheels: installed path -> the requirement for it
    add_ons: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def variant(self) -> Variant:
        return Variant.for_torch(self.cuda_major, self.torch)


def format_of(stamp: Stamp | None) -> int:
    """The oldest format that can hold it."""
    if stamp and stamp.add_ons:
        return 4
    if stamp and (stamp.torch or stamp.torch_floor):
        return 3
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
        **({"torch": stamp.torch} if stamp.torch else {}),
        **({"torch_floor": stamp.torch_floor} if stamp.torch_floor else {}),
        **({"add_ons": dict(sorted(stamp.add_ons.items()))} if stamp.add_ons else {}),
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
        fields.get("torch"),
        fields.get("torch_floor"),
        dict(fields.get("add_ons", {})),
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
    for key, version in {"torch": stamp.torch, "torch_floor": stamp.torch_floor}.items():
        if version is not None and not re.fullmatch(r"[0-9]+\.[0-9][a-z0-9.]*(\+[\w.]+)?", version):
            raise ValueError(f"{key} is {version!r}, which is no version of torch")
    for name, extra in stamp.libraries.items():
        if not re.fullmatch(r"[\w.+-]+", name) or not is_project_name(extra):
            raise ValueError(f"libraries has {name!r}: {extra!r}, which is no file name and extra")
    for path, needed in stamp.add_ons.items():
        if not (re.fullmatch(_INSTALLED_PATH, path) and re.fullmatch(_ONE_MAJOR, needed)):
            raise ValueError(f"add_ons has {path!r}: {needed!r}, which is no path and requirement")


@dataclass(frozen=True)
class MergedBuild:
    """One build of a merged wheel."""

    variant: Variant
    stamp: Stamp | None
    floor: str | None  # the oldest cuda-bindings that the selector accepts, if any
    files: Mapping[str, str]  # original name -> member, unless all builds share it in place
    preloads: tuple[str, ...]  # libraries that are loaded ahead of their users
    # Its Requires-Dist before the merge added torch's, in a wheel that can be merged again.
    requires: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Split:
    """What the wheels of one split set have in common."""

    project: str  # the name of the front wheel
    fingerprint: str  # the version, and a digest of all the builds' files

    def wheel_of(self, variant: Variant) -> str:
        return f"{self.project}-{variant.of_major}"

    @property
    def common(self) -> str:
        return f"{self.project}-common"


@dataclass(frozen=True)
class Manifest:
    """What a merged wheel holds. The mappings by major have that major's newest build."""

    builds: tuple[MergedBuild, ...]  # in order of variant
    added: tuple[str, ...]  # the members that no input had: stubs, the selector, copies for tools
    split: Split | None = None

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(build.variant for build in self.builds)

    @property
    def majors(self) -> tuple[int, ...]:
        return tuple(self.stamps)

    @property
    def stamps(self) -> Mapping[int, Stamp | None]:
        return {build.variant.major: build.stamp for build in self.builds}

    @property
    def floors(self) -> Mapping[int, str | None]:
        return {build.variant.major: build.floor for build in self.builds}

    @property
    def files(self) -> Mapping[int, Mapping[str, str]]:
        return {build.variant.major: build.files for build in self.builds}

    @property
    def preloads(self) -> Mapping[int, tuple[str, ...]]:
        return {build.variant.major: build.preloads for build in self.builds}

    @property
    def split_projects(self) -> list[str]:
        """The names of a split set's wheels: the front one, each major's, and the common one."""
        if self.split is None:
            return []
        own = dict.fromkeys(map(self.split.wheel_of, self.variants))
        return [self.split.project, *own, self.split.common]

    def build_for(self, variant: Variant) -> MergedBuild:
        """Raises LookupError unless just one build fits."""
        fitting = [build for build in self.builds if build.variant.fits(variant)]
        if len(fitting) != 1:
            which = f"so {variant} does not say which" if fitting else f"not {variant}"
            raise LookupError(f"has builds for {list_variants(self.variants)}, {which}")
        return fitting[0]

    def files_of(self, build: MergedBuild, members: Iterable[str]) -> dict[str, str]:
        """Each file of the build's own wheel, and the one of `members` that now holds it."""
        unshared = set(self.added).union(*(other.files.values() for other in self.builds))
        return {**{name: name for name in members if name not in unshared}, **build.files}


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
            "cuda_major": build.variant.major,
            **({"torch": build.variant.torch_release} if build.variant.torch else {}),
            "bindings_floor": build.floor,
            "stamp": stamp_to_json(build.stamp) if build.stamp else None,
            "files": _sorted_by_key(build.files),
            "preloads": build.preloads,
            **({} if build.requires is None else {"requires_dist": build.requires}),
        }
        for build in manifest.builds
    ]
    fields: dict[str, object] = {"builds": builds, "added": sorted(manifest.added)}
    if manifest.split:
        fields["split"] = vars(manifest.split)
    least = 3 if manifest.split or any(variant.torch for variant in manifest.variants) else 1
    return _document_parts(fields, max(least, *(format_of(b.stamp) for b in manifest.builds)))


def _sorted_by_key(files: Mapping[str, str]) -> dict[str, str]:
    return {name: files[name] for name in sorted(files)}


def manifest_from_json(document: Any) -> Manifest:
    builds = {build.variant: build for build in map(_build_from_json, document["builds"])}
    if not builds:
        raise ValueError("it lists no builds")
    split = Split(**document["split"]) if "split" in document else None
    if split and not is_project_name(split.project):
        raise ValueError(f"{split.project!r} is not a project name")
    in_order = tuple(builds[variant] for variant in sorted(builds))
    return Manifest(in_order, tuple(map(str, document["added"])), split)


def _build_from_json(build: Any) -> MergedBuild:
    return MergedBuild(
        variant=Variant.for_torch(int(build["cuda_major"]), build.get("torch")),
        stamp=stamp_from_json(build["stamp"]) if build["stamp"] else None,
        floor=None if build["bindings_floor"] is None else str(build["bindings_floor"]),
        files={name: str(member) for name, member in build["files"].items()},
        preloads=tuple(map(str, build["preloads"])),
        requires=tuple(map(str, build["requires_dist"])) if "requires_dist" in build else None,
    )
