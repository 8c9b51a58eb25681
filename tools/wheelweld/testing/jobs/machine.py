"""Whether this machine can run a job."""

import re
from collections.abc import Sequence

from wheelweld.cuda.devices import Gpu
from wheelweld.matrix.builtin_rules import capability_fault
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import major_of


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
