"""A few CUDA kernels on contiguous float32 tensors, from any library that `view` reads.

A failed launch raises RuntimeError with CUDA's name for the cause.
"""

import math
from typing import Any

from weldgpu.core import View, view
from weldgpu.kernels import _launch
from weldgpu.kernels._launch import BUILD_CUDA_VERSION

__all__ = ["BUILD_CUDA_VERSION", "axpy", "fill", "total"]

_LEGACY_DEFAULT_STREAM = 1


def fill(out: object, value: float, stream: Any = None) -> None:
    """Queue the setting of every element of `out`."""
    handle = _handle_of(stream)
    target = _floats("out", out, handle)
    _launch.fill(target.device[1], handle, math.prod(target.shape), target.ptr, value)


def axpy(a: float, x: object, y: object, stream: Any = None) -> None:
    """Queue `y += a * x`."""
    handle = _handle_of(stream)
    source, target = _floats("x", x, handle), _floats("y", y, handle)
    if (source.shape, source.device) != (target.shape, target.device):
        raise ValueError(
            f"x is {source.shape} on device {source.device[1]}, "
            f"and y is {target.shape} on device {target.device[1]}"
        )
    _launch.axpy(target.device[1], handle, math.prod(target.shape), a, source.ptr, target.ptr)


def total(x: object, stream: Any = None) -> float:
    """The sum of `x`, added up in float64. Waits for the stream."""
    handle = _handle_of(stream)
    source = _floats("x", x, handle)
    return _launch.total(source.device[1], handle, math.prod(source.shape), source.ptr)


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    return int(getattr(stream, "cuda_stream", stream) or _LEGACY_DEFAULT_STREAM)


def _floats(name: str, tensor: object, stream: int) -> View:
    seen = view(tensor, stream)
    if seen.dtype != "float32":
        raise TypeError(f"{name} is {seen.dtype}, not float32")
    if not _is_contiguous(seen):
        raise ValueError(f"{name} is not contiguous")
    if seen.device[0] != "cuda":
        raise ValueError(f"{name} is not on a GPU")
    return seen


def _is_contiguous(seen: View) -> bool:
    return 0 in seen.shape or all(
        size == 1 or stride == math.prod(seen.shape[axis + 1 :])
        for axis, (size, stride) in enumerate(zip(seen.shape, seen.strides, strict=True))
    )
