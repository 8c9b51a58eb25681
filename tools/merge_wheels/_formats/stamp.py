"""The stamp: what one major's wheel was built against."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from merge_wheels._formats.names import release_of


@dataclass(frozen=True)
class Stamp:
    """What a build was made against. It holds no paths and no dates, so builds can reproduce."""

    cuda_major: int
    toolkit: str  # X.Y, from cuda.h
    bindings: str  # the cuda-bindings of the build
    bindings_floor: str  # the oldest cuda-bindings that it may run beside
    dev: bool = False
    built_with: Mapping[str, str] = field(default_factory=dict, hash=False)


def stamp_to_json(stamp: Stamp) -> dict[str, object]:
    return {
        "cuda_major": stamp.cuda_major,
        "toolkit": stamp.toolkit,
        "bindings": stamp.bindings,
        "bindings_floor": stamp.bindings_floor,
        "dev": stamp.dev,
        "built_with": dict(sorted(stamp.built_with.items())),
    }


def stamp_from_json(fields: Any) -> Stamp:
    stamp = Stamp(
        fields["cuda_major"],
        fields["toolkit"],
        fields["bindings"],
        fields["bindings_floor"],
        bool(fields.get("dev")),
        {str(key): str(value) for key, value in fields.get("built_with", {}).items()},
    )
    check_stamp(stamp)
    return stamp


def check_stamp(stamp: Stamp) -> None:
    """Raise ValueError if the stamp contradicts itself."""
    if type(stamp.cuda_major) is not int or stamp.cuda_major < 1:
        raise ValueError(f"cuda_major is {stamp.cuda_major!r}, which is no CUDA major")
    for key in ("toolkit", "bindings", "bindings_floor"):
        version = getattr(stamp, key)
        if release_of(version)[:1] != (stamp.cuda_major,) or not re.fullmatch(r"[\w.+]+", version):
            raise ValueError(f"{key} is {version!r}, which is not of CUDA {stamp.cuda_major}")
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)*", stamp.bindings_floor):
        raise ValueError(
            f"bindings_floor is {stamp.bindings_floor!r}; "
            f"write release numbers alone, such as {stamp.cuda_major}.0.0"
        )
