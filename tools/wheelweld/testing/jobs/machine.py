"""Whether this machine can run a job."""

import ctypes
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from wheelweld import process
from wheelweld.errors import WheelweldError
from wheelweld.matrix.builtin_rules import capability_fault
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import major_of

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
    """The GPUs that the tests will see. nvidia-smi would also list those that are hidden."""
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


def describe_gpus(gpus: Sequence[Gpu]) -> dict[str, str]:
    """For the job's record."""
    facts = {
        "gpu": [gpu.name for gpu in gpus],
        "driver": list(dict.fromkeys(gpu.driver or "unknown" for gpu in gpus)),
        "driver-mode": [gpu.driver_mode for gpu in gpus if gpu.driver_mode],
    }
    return {name: ", ".join(values) for name, values in facts.items() if values}


def gpu_fault(job: Job, gpus: Sequence[Gpu]) -> str | None:
    """Why `gpus` cannot stand in for the job's. Any model can, so that a laptop can rerun it."""
    count, cuda = int(job["GPU_COUNT"]), job["CUDA_VER"]
    if len(gpus) < count:
        needed = "a GPU" if count == 1 else f"{count} GPUs"
        return f"the job needs {needed}, and this machine has {len(gpus) or 'none'}"
    for gpu in gpus[:count]:
        if gpu.newest_major < major_of(cuda):
            return f"this machine's driver runs CUDA {gpu.newest_major} at most, not {cuda}"
        if fault := capability_fault(gpu.name, gpu.capability, cuda) or _driver_fault(job, gpu):
            return fault
    return None


def _driver_fault(job: Job, gpu: Gpu) -> str | None:
    """`latest` and `earliest` name runners, so no version contradicts them."""
    version, mode = job["DRIVER"], job["DRIVER_MODE"]
    if version[:1].isdigit() and not _starts_with(gpu.driver, version):
        wanted, found = f"driver {version}", gpu.driver
    elif mode and mode != gpu.driver_mode:
        wanted, found = f"driver mode {mode}", gpu.driver_mode
    else:
        return None
    instead = f"this machine has {found}" if found else "nvidia-smi does not tell this machine's"
    return f"the job is for {wanted}, and {instead}"


def _starts_with(version: str, start: str) -> bool:
    whole, first = ([int(n) for n in re.findall(r"\d+", text)] for text in (version, start))
    return whole[: len(first)] == first
