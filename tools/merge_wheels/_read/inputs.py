"""Working out which variant each input was built for."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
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
from merge_wheels._formats.variant import Variant
from merge_wheels._read.archive import Member
from merge_wheels._read.requires_dist import BINDINGS, Need, admits_major, floor_of, parse_needs
from merge_wheels._read.wheel import Wheel

_VERSIONED_LIKE_CUDA = ("cuda-bindings", "cuda-python", "cuda-toolkit")


@dataclass
class Input:
    """One variant's wheel, and what it says of itself."""

    variant: Variant
    wheel: Wheel
    stamp: Stamp | None
    needs: list[Need]
    floor: str | None  # None if its stamp says that it needs no bindings

    @property
    def toolkit_libraries(self) -> Mapping[str, str]:
        return self.stamp.libraries if self.stamp else {}


def split_input(given: Path | str) -> tuple[Path, Variant | None]:
    """`12=PATH` and `cu12=PATH` give the path and the variant. A `Path` is never split."""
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
    found = [
        ("its stamp", stamp.variant if stamp else None),
        ("its manifest", merged_for),
        ("the command line", given),
        ("its folder", Variant.parse(Path(os.path.abspath(wheel.path)).parent.name)),
        ("its version", names.split_version(wheel.name.version)[1]),
        ("its project name", names.split_project(wheel.name.project)[1]),
        ("its file name", names.split_version(wheel.file_name.version)[1]),
        ("its file name", names.split_project(wheel.file_name.project)[1]),
        ("its file name", wheel.renamed_for),
    ]
    labels = [(source, variant) for source, variant in found if variant is not None]
    if not labels:
        raise MergeError(
            f"{wheel.path}: nothing says which CUDA major it was built for; "
            f"pass it as MAJOR=PATH, such as 12={wheel.path}"
        )
    variant = labels[0][1]
    if any(other != variant for _, other in labels):
        claims = ", ".join(dict.fromkeys(f"{source} says {other}" for source, other in labels))
        raise MergeError(f"{wheel.path}: its labels contradict each other: {claims}")

    needs = parse_needs(wheel)
    for need in _contradicting(needs, variant, stamped=stamp is not None):
        faults.append(
            f"{wheel.path}: {labels[0][0]} says {variant}, "
            f"but its requirement '{need.text}' contradicts that"
        )
    floor = stamp.bindings_floor if stamp else floor_of(needs, variant.major)
    if stamp and floor:
        for need in _below(needs, floor, variant.major):
            faults.append(
                f"{wheel.path}: its stamp needs {BINDINGS} {floor} or newer, "
                f"but its requirement '{need.text}' admits none"
            )
    return Input(variant, wheel, stamp, needs, floor)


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
    if any(other == variant for _, other in named):
        return []
    return [need for need, other in named if other]


def unmerge_single_build(wheel: Wheel) -> None:
    """Undo a merge of one build, so that it can be merged again. Other wheels stay as they are."""
    document, entry_points = map(wheel.info.get, (MANIFEST_FILE, OWN_ENTRY_POINTS_FILE))
    if document is None or entry_points is None:
        return
    manifest = decode_document(str(document), document.text(), manifest_from_json)
    if len(manifest.majors) > 1:
        return
    (variant,), added = manifest.variants, set(manifest.added)
    originals = {stored: original for original, stored in manifest.files[variant.major].items()}

    def restored(members: dict[str, Member]) -> dict[str, Member]:
        # A key is the member's name without the .data or .dist-info folder, which stays the same.
        return {
            originals.get(member.name, member.name)[len(member.name) - len(key) :]: member
            for key, member in members.items()
            if member.name not in added
        }

    wheel.root, wheel.data, wheel.info = map(restored, (wheel.root, wheel.data, wheel.info))
    wheel.info["entry_points.txt"] = entry_points
    wheel.merged_as = variant, manifest.stamps[variant.major]
