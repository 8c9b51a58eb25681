"""Merge one wheel for each CUDA major into one wheel that picks its build when it is imported.

The names in `__all__` and `python -m merge_wheels` are public. Each is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from merge_wheels._editing import stamp_wheel
    from merge_wheels._errors import MergeError
    from merge_wheels._formats.documents import Manifest, Stamp
    from merge_wheels._formats.variant import Variant
    from merge_wheels._inspection import files_under, read_stamp
    from merge_wheels._merge import MergeResult, merge
    from merge_wheels._read.split_set import read_manifest

__all__ = [
    "Manifest",
    "MergeError",
    "MergeResult",
    "Stamp",
    "Variant",
    "files_under",
    "merge",
    "read_manifest",
    "read_stamp",
    "stamp_wheel",
]

_HOMES = {
    "Manifest": "_formats.documents",
    "MergeError": "_errors",
    "MergeResult": "_merge",
    "Stamp": "_formats.documents",
    "Variant": "_formats.variant",
    "files_under": "_inspection",
    "merge": "_merge",
    "read_manifest": "_read.split_set",
    "read_stamp": "_inspection",
    "stamp_wheel": "_editing",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
