"""The CUDA runtime, linked statically, with legacy or per-thread default streams."""

import os as _os

from weldgpu.runtime._errors import CudaError
from weldgpu.runtime._errors import name_without_driver as _name_without_driver

__all__ = [
    "PER_THREAD_DEFAULT_STREAM",
    "CudaError",
    "device_count",
    "free",
    "malloc",
    "memcpy",
    "memset",
    "runtime_version",
    "shared_runtime_version",
    "synchronize",
]


def _per_thread_wanted() -> bool:
    # Read as cuda-bindings reads it, so that the two mean the same stream by "default".
    variable = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"
    value = _os.environ.get(variable) or "0"
    try:
        return int(value) != 0
    except ValueError:
        raise ImportError(f"{variable} must be 0 or 1, not {value!r}") from None


if _per_thread_wanted():
    from weldgpu.runtime import _per_thread as _calls
else:
    from weldgpu.runtime import _legacy as _calls  # type: ignore[no-redef]

PER_THREAD_DEFAULT_STREAM = _calls.PER_THREAD_DEFAULT_STREAM
device_count = _calls.device_count
free = _calls.free
malloc = _calls.malloc
memcpy = _calls.memcpy
memset = _calls.memset
runtime_version = _calls.runtime_version
synchronize = _calls.synchronize


def shared_runtime_version() -> int:
    """The version of this machine's shared runtime of the same major, which this call loads.

    Raises weldgpu.libs.LibraryNotFoundError where there is none. Nothing else here needs it.
    """
    import ctypes

    from weldgpu import libs

    cudart = libs.load("cudart", runtime_version() // 1000)
    version = ctypes.c_int()
    if status := cudart.cudaRuntimeGetVersion(ctypes.byref(version)):
        name_of = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(("cudaGetErrorName", cudart))
        name = (name_of(status) or b"").decode() or _name_without_driver(status)
        raise CudaError(name, "the shared runtime did not tell its version")
    return version.value
