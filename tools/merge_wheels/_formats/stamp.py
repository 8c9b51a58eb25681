"""The stamp: what one major's wheel was built against."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from merge_wheels._formats.names import is_project_name, release_of
from merge_wheels._formats.variant import Variant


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
