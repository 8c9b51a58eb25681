"""Working out which CUDA major each input was built for."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from merge_wheels._errors import Faults, MergeError
from merge_wheels._formats import names
from merge_wheels._formats.documents import STAMP_FILE, decode_document
from merge_wheels._formats.stamp import Stamp, stamp_from_json
from merge_wheels._read.requires_dist import BINDINGS, Need, admits_major, floor_of, parse_needs
from merge_wheels._read.wheel import Wheel

_VERSIONED_LIKE_CUDA = ("cuda-bindings", "cuda-python", "cuda-toolkit")


@dataclass
class Input:
    """One major's wheel, and what it says of itself."""

    major: int
    wheel: Wheel
    stamp: Stamp | None
    needs: list[Need]
    floor: str | None  # None if its stamp says that it needs no bindings

    @property
    def toolkit_libraries(self) -> Mapping[str, str]:
        return self.stamp.libraries if self.stamp else {}


def split_input(given: Path | str) -> tuple[Path, int | None]:
    """`12=PATH` gives the path and 12. A `Path` is never split."""
    if isinstance(given, str) and (match := re.fullmatch(r"(?:cu)?([1-9]\d?)=(.+)", given, re.S)):
        return Path(match[2]), int(match[1])
    return Path(given), None


def label(wheel: Wheel, given: int | None, faults: Faults) -> Input:
    member = wheel.info.get(STAMP_FILE)
    stamp = decode_document(str(member), member.text(), stamp_from_json) if member else None
    merged_for, stamp = wheel.merged_as or (None, stamp)
    found = [
        ("its stamp", stamp.cuda_major if stamp else None),
        ("its manifest", merged_for),
        ("the command line", given),
        ("its folder", names.major_of_label(Path(os.path.abspath(wheel.path)).parent.name)),
        ("its version", names.split_version(wheel.name.version)[1]),
        ("its project name", names.split_project(wheel.name.project)[1]),
        ("its file name", names.split_version(wheel.file_name.version)[1]),
        ("its file name", names.split_project(wheel.file_name.project)[1]),
        ("its file name", wheel.renamed_for),
    ]
    labels = [(source, major) for source, major in found if major is not None]
    if not labels:
        raise MergeError(
            f"{wheel.path}: nothing says which CUDA major it was built for; "
            f"pass it as MAJOR=PATH, such as 12={wheel.path}"
        )
    major = labels[0][1]
    if any(other != major for _, other in labels):
        claims = ", ".join(dict.fromkeys(f"{source} says cu{other}" for source, other in labels))
        raise MergeError(f"{wheel.path}: its labels contradict each other: {claims}")

    needs = parse_needs(wheel)
    for need in _contradicting(needs, major, stamped=stamp is not None):
        faults.append(
            f"{wheel.path}: {labels[0][0]} says cu{major}, "
            f"but its requirement '{need.text}' contradicts that"
        )
    floor = stamp.bindings_floor if stamp else floor_of(needs, major)
    for need in _below(needs, floor, major) if stamp and floor else ():
        faults.append(
            f"{wheel.path}: its stamp needs {BINDINGS} {floor} or newer, "
            f"but its requirement '{need.text}' admits none"
        )
    return Input(major, wheel, stamp, needs, floor)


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


def _contradicting(needs: list[Need], major: int, *, stamped: bool) -> list[Need]:
    always = [need for need in needs if not need.extras]
    pinned = [need for need in always if need.project in _VERSIONED_LIKE_CUDA]
    if wrong := [need for need in pinned if not admits_major(need, major)]:
        return wrong
    # A name such as nvidia-cublas-cu12 is weaker evidence: a cu13 build may need it too.
    if stamped or any(not admits_major(need, major - 1) for need in pinned):
        return []
    named = [(need, names.split_project(need.project)[1]) for need in always]
    if any(other == major for _, other in named):
        return []
    return [need for need, other in named if other]
