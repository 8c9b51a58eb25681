"""This machine's GPUs, from NVML, which does not initialise CUDA."""

import ctypes
import os


def compute_capabilities() -> "list[tuple[int, int]]":
    """Of each GPU that answers."""
    try:
        nvml = ctypes.CDLL("nvml.dll" if os.name == "nt" else "libnvidia-ml.so.1")
        if nvml.nvmlInit_v2():
            return []
    except (OSError, AttributeError):
        return []
    found = []
    count, device, major, minor = ctypes.c_uint(), ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    try:
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
        for index in range(count.value):
            failed = nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device))
            if not failed and not nvml.nvmlDeviceGetCudaComputeCapability(
                device, ctypes.byref(major), ctypes.byref(minor)
            ):
                found.append((major.value, minor.value))
    finally:
        nvml.nvmlShutdown()  # NVML counts these, so another user of it is not disturbed
    return found
