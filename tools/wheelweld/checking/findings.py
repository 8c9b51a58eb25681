"""What a check can find, and the report that holds it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from merge_wheels import Variant


class Code(StrEnum):
    BAD_ARCHIVE = "bad-archive"
    BAD_RECORD = "bad-record"
    BAD_BINARY = "bad-binary"
    NEWER_SYSTEM = "newer-system"
    EXECUTABLE_STACK = "executable-stack"
    MISALIGNED_SEGMENT = "misaligned-segment"
    SMALL_PAGES = "small-pages"
    NATIVE_CODE = "native-code"
    MISSING_INIT = "missing-init"
    UNSTABLE_ABI = "unstable-abi"
    DEV_BUILD = "dev-build"
    MISSING_MAJOR = "missing-major"
    MISSING_MODULE = "missing-module"
    WRONG_MAJOR = "wrong-major"
    MISSING_KERNELS = "missing-kernels"
    UNCOVERED_GPU = "uncovered-gpu"
    COMPRESSED_KERNELS = "compressed-kernels"
    UNREAD_KERNELS = "unread-kernels"
    BUNDLED_DRIVER = "bundled-driver"
    BUNDLED_CUDART = "bundled-cudart"
    BUNDLED_LIBRARY = "bundled-library"
    SHARED_CUDART = "shared-cudart"
    TORCH_CUDA_LINK = "torch-cuda-link"
    BARE_MSVCP = "bare-msvcp"
    ABSOLUTE_RPATH = "absolute-rpath"
    DEAD_RPATH = "dead-rpath"
    MISSING_LIBRARY = "missing-library"
    MISSING_SYMBOL = "missing-symbol"
    BROKEN_CIMPORT = "broken-cimport"
    ABI_BREAK = "abi-break"
    UNREAD_ABI = "unread-abi"
    NAMESPACE_INIT = "namespace-init"
    HIDDEN_TYPES = "hidden-types"
    HIDDEN_PXD = "hidden-pxd"
    MISSING_INCLUDE = "missing-include"
    STRAY_FILE = "stray-file"
    DEAD_COPY = "dead-copy"
    LIBRARY_COPIES = "library-copies"
    UNEVEN_REQUIREMENTS = "uneven-requirements"


# With one of these a wheel is broken or unfit for release, whatever its authors meant.
UNWAIVABLE = frozenset({Code.BAD_ARCHIVE, Code.BAD_RECORD, Code.DEV_BUILD})


@dataclass(frozen=True)
class Finding:
    """One cause. `file` is a member or the wheel's own name, and `others` are those like it."""

    code: Code
    file: str
    message: str
    fix: str
    others: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[str, ...]:
        return (self.file, *self.others)


@dataclass(frozen=True)
class GpuCode:
    """The kernels of one variant: each architecture that any of them has, and their bytes."""

    variant: Variant | None
    machine_code: tuple[str, ...]
    ptx: tuple[str, ...]
    size: int
    unknown_gpus: tuple[str, ...]  # named by the matrix and not in the GPU table, so not judged


@dataclass(frozen=True)
class Report:
    """The verdict on one wheel. `waived` maps each waived finding to the package's reason."""

    wheel: Path
    variants: tuple[Variant, ...]
    findings: tuple[Finding, ...]
    waived: Mapping[Finding, str]
    gpu_code: tuple[GpuCode, ...] = ()
    notes: tuple[str, ...] = ()  # what is worth knowing, and is no fault

    @property
    def ok(self) -> bool:
        return not self.findings


def majors_of(variants: Iterable[Variant | None], joiner: str = ", ") -> str:
    """As messages give them after the word CUDA."""
    return joiner.join(
        f"{variant.major} with torch {variant.torch_release}"
        if variant.torch
        else str(variant.major)
        for variant in variants
        if variant
    )


def some(names: list[str], shown: int = 3) -> str:
    """The first of `names`, and how many follow."""
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
