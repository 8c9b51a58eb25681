"""The GPUs of this machine, as its driver reports them."""

import ctypes
import re
import sys
from dataclasses import dataclass

from wheelweld import process
from wheelweld.errors import WheelweldError

_COMPUTE_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    newest_major: int
    """The newest CUDA major that its driver can run."""
    driver: str = ""
    """The driver's version. Empty if nvidia-smi does not tell it."""
    driver_mode: str = ""
    """TCC, WDDM or MCDM. Empty on Linux too."""


def find_gpus() -> list[Gpu]:
    """The GPUs that a program will see. nvidia-smi would also list those that are hidden."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return []
    if driver.cuInit(0):
        return []

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        driver[function](ctypes.byref(answer), *arguments)
        return answer.value

    gpus = []
    for ordinal in range(ask("cuDeviceGetCount")):
        device, name = ask("cuDeviceGet", ordinal), ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), device)
        major, minor = (ask("cuDeviceGetAttribute", which, device) for which in _COMPUTE_CAPABILITY)
        newest = ask("cuDriverGetVersion") // 1000
        bus_id = ctypes.create_string_buffer(32)
        driver.cuDeviceGetPCIBusId(bus_id, len(bus_id), device)
        version, mode = _driver_of(bus_id.value.decode())
        gpus.append(Gpu(name.value.decode(errors="replace"), (major, minor), newest, version, mode))
    return gpus


def _driver_of(bus_id: str) -> tuple[str, str]:
    """Each GPU has its own mode, and nvidia-smi does not number them as CUDA does."""
    query = "--query-gpu=driver_version,driver_model.current"
    try:
        answer = process.run(["nvidia-smi", f"--id={bus_id}", query, "--format=csv,noheader"])
    except WheelweldError:
        return "", ""
    found = re.search(r"^(\d+(?:\.\d+)*), *([A-Z]*)", answer, re.M)  # Linux's mode is [N/A]
    return (found[1], found[2]) if found else ("", "")
