"""Working out which variant each input was built for."""

import os
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

from merge_wheels._errors import Faults, MergeError
from merge_wheels._formats import names
from merge_wheels._formats.documents import (
    MANIFEST_FILE,
    OWN_ENTRY_POINTS_FILE,
    STAMP_FILE,
    Stamp,
    decode_document,
    manifest_from_json,
    stamp_from_json,
)
from merge_wheels._formats.variant import Label, Variant
from merge_wheels._read.requires_dist import (
    BINDINGS,
    BRING_BINDINGS,
    TORCH,
    Need,
    admits_major,
    admits_series,
    floor_of,
    parse_needs,
    pinned_release,
)
from merge_wheels._read.torch_use import TorchUse, torch_use
from merge_wheels._read.wheel import Wheel

_VERSIONED_LIKE_CUDA = ("cuda-bindings", "cuda-python", "cuda-toolkit")


@dataclass
class Input:
    """One variant's wheel, and what it says of itself."""

    variant: Variant
    wheel: Wheel
    stamp: Stamp | None
    needs: list[Need]
    floor: str | None  # None if it needs no bindings
    torch: TorchUse

    @property
    def toolkit_libraries(self) -> list[str]:
        """The file names of all those of NVIDIA's that it links."""
        return [*self.stamp.libraries, *self.add_on_folders] if self.stamp else []

    @property
    def add_on_folders(self) -> dict[str, str]:
        """Where NVIDIA's other wheels install those that it links, by file name."""
        parts = (path.rpartition("/") for path in (self.stamp.add_ons if self.stamp else ()))
        return {name: folder for folder, _, name in parts}

    @property
    def torch_floor(self) -> str:
        return (self.stamp and self.stamp.torch_floor) or ""

    @property
    def torch_abi(self) -> str:
        """The X.Y whose C++ ABI it uses. A pre-release has its own, and is given whole."""
        version = (self.stamp and self.stamp.torch) or ""
        public = version.partition("+")[0].partition(".post")[0]
        return public if re.search(r"[a-z]", public) else self.variant.torch_release


def split_input(given: Path | str) -> tuple[Path, Variant | None]:
    """`12=PATH` and `cu12torch2.9=PATH` give the path and the variant. A `Path` is never split."""
    if isinstance(given, str):
        label, _, path = given.partition("=")
        variant = Variant(int(label)) if re.fullmatch(r"[1-9]\d?", label) else Variant.parse(label)
        if variant and path:
            return Path(path), variant
    return Path(given), None


def identify(wheel: Wheel, given: Variant | None, faults: Faults) -> Input:
    """Find the wheel's variant. Everything that names one must agree."""
    member = wheel.info.get(STAMP_FILE)
    stamp = decode_document(str(member), member.text(), stamp_from_json) if member else None
    merged_for, stamp = wheel.merged_as or (None, stamp)
    said = {"its stamp": stamp.variant if stamp else None, "its manifest": merged_for}
    labels = _labels_of(wheel, said | {"the command line": given})
    variant, needs = _agreed_variant(wheel, labels), parse_needs(wheel)

    built_with = stamp.built_with.get(TORCH) if stamp else None
    torch = torch_use(wheel.members(), built_with_torch=bool(built_with or variant.torch))
    always_torch = [need for need in needs if need.project == TORCH and not need.extras]
    if torch.cxx_abi and not variant.torch:  # as in a stamp of format 1 or 2, or with no stamp
        pinned = {pinned_release(need) for need in always_torch} - {()}
        if built_with:
            variant = Variant.for_torch(variant.major, built_with)
        elif len(pinned) == 1:
            variant = Variant(variant.major, pinned.pop())

    for need in _contradicting(needs, variant, stamped=stamp is not None):
        faults.append(
            f"{wheel.path}: {labels[0][0]} says {variant}, "
            f"but its requirement '{need.text}' contradicts that"
        )
    for need in always_torch:
        if variant.torch and not need.marker and not admits_series(need, variant.torch):
            faults.append(
                f"{wheel.path}: works only with torch {variant.torch_release}, whose C++ ABI it "
                f"uses, but it requires '{need.text}'; build it against a torch in that range"
            )
    if stamp:
        floor = stamp.bindings_floor
    elif torch.names_bindings or any(need.project in BRING_BINDINGS for need in needs):
        floor = floor_of(needs, variant.major)
    else:  # a wheel with no stamp goes by the bindings, unless it has torch to go by
        floor = None if torch.is_used or variant.torch else floor_of(needs, variant.major)
    if stamp and floor:
        for need in _below(needs, floor, variant.major):
            faults.append(
                f"{wheel.path}: its stamp needs {BINDINGS} {floor} or newer, "
                f"but its requirement '{need.text}' admits none"
            )
    return Input(variant, wheel, stamp, needs, floor, torch)


def _labels_of(wheel: Wheel, variants: Mapping[str, Variant | None]) -> list[tuple[str, Label]]:
    """Each with its source. `variants` are those that come from outside the wheel's names."""
    whole = {
        **variants,
        "its folder": Variant.parse(Path(os.path.abspath(wheel.path)).parent.name),
        "its file name": wheel.renamed_for,
    }
    partial = [
        ("its version", names.split_version(wheel.name.version)),
        ("its project name", names.split_project(wheel.name.project)),
        ("its file name", names.split_version(wheel.file_name.version)),
        ("its file name", names.split_project(wheel.file_name.project)),
    ]
    labels = [(source, Label(v.major, v.torch)) for source, v in whole.items() if v]
    return labels + [(source, label) for source, (_, found) in partial for label in found]


def _agreed_variant(wheel: Wheel, labels: list[tuple[str, Label]]) -> Variant:
    majors = {label.major for _, label in labels if label.major}
    releases = {label.torch for _, label in labels if label.torch}
    if not majors:
        raise MergeError(
            f"{wheel.path}: nothing says which CUDA major it was built for; "
            f"pass it as MAJOR=PATH, such as 12={wheel.path}"
        )
    if len(majors) > 1 or len(releases) > 1:
        claims = ", ".join(dict.fromkeys(f"{source} says {label}" for source, label in labels))
        raise MergeError(f"{wheel.path}: its labels contradict each other: {claims}")
    return Variant(majors.pop(), *releases)


def _below(needs: list[Need], floor: str, major: int) -> list[Need]:
    """The requirements of cuda-bindings that admit the major, but only below its floor."""
    return [
        need
        for need in needs
        if need.project == BINDINGS
        and not need.extras
        and admits_major(need, major)
        and not admits_major(need._replace(clauses=(*need.clauses, (">=", floor))), major)
    ]


def _contradicting(needs: list[Need], variant: Variant, *, stamped: bool) -> list[Need]:
    always = [need for need in needs if not need.extras]
    pinned = [need for need in always if need.project in _VERSIONED_LIKE_CUDA]
    if wrong := [need for need in pinned if not admits_major(need, variant.major)]:
        return wrong
    # A name such as nvidia-cublas-cu12 is weaker evidence: a cu13 build may need it too.
    if stamped or any(not admits_major(need, variant.major - 1) for need in pinned):
        return []
    named = [(need, names.split_project(need.project)[1]) for need in always]
    if any(label.major == variant.major for _, labels in named for label in labels):
        return []
    return [need for need, labels in named if labels]


def own_wheels(wheel: Wheel) -> list[Wheel]:
    """Undo a merge of one major's builds, so that they can be merged again with the others'.

    Any other wheel is given as it is.
    """
    document, entry_points = map(wheel.info.get, (MANIFEST_FILE, OWN_ENTRY_POINTS_FILE))
    if document is None or entry_points is None:
        return [wheel]
    manifest = decode_document(str(document), document.text(), manifest_from_json)
    if len(manifest.majors) > 1:
        return [wheel]
    members, wheels = {member.name: member for member in wheel.members()}, []
    for build in manifest.builds:
        own = replace(wheel, metadata=deepcopy(wheel.metadata), root={}, data={}, info={})
        for original, stored in manifest.files_of(build, members).items():
            if stored not in members:
                raise MergeError(f"{document} lists {stored}, which is not in the wheel")
            top, _, rest = original.partition("/")
            if rest and top.endswith((".dist-info", ".data")):
                (own.data if top.endswith(".data") else own.info)[rest] = members[stored]
            else:
                own.root[original] = members[stored]
        own.info["entry_points.txt"] = entry_points
        if build.requires is not None:
            own.metadata.set("Requires-Dist", build.requires)
        own.merged_as = build.variant, build.stamp
        wheels.append(own)
    return wheels
