"""Stand-ins for what a user's machine has: a driver of some age, torch, and NVIDIA's libraries."""

from support.tiny_c import compile_library

# It counts as a fault if anything initialises it.
_DRIVER = """
#include <stdlib.h>
int cuInit(int flags) { abort(); }
int cuDriverGetVersion(int *version) { *version = VERSION; return STATUS; }
"""
_NVML = """
#include <stdlib.h>
static int capabilities[] = {CAPABILITIES};
int nvmlInit_v2(void) { if (!*capabilities) abort(); return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(int *count) { *count = sizeof capabilities / sizeof(int); return 0; }
int nvmlDeviceGetHandleByIndex_v2(int index, int **gpu) { *gpu = capabilities + index; return 0; }
int nvmlDeviceGetCudaComputeCapability(int *gpu, int *major, int *minor) {
    *major = *gpu / 10, *minor = *gpu % 10;
    return 0;
}
"""


def driver(folder, cuda, status=0, gpus=None):
    """The variables that give a process a driver for CUDA `cuda`, such as "12.8", or for None.

    `gpus` are compute capabilities, as in "70,90". With "0", asking for them ends the process.
    """
    major, minor = map(int, (cuda or "0.0").split("."))
    defines = f"-DVERSION={major * 1000 + minor * 10}", f"-DSTATUS={status}"
    home = folder / f"driver-{cuda}-{status}"
    home.mkdir(exist_ok=True)
    (home / "libcuda.so.1").write_bytes(compile_library(_DRIVER, *defines))
    if gpus:
        nvml = compile_library(_NVML, f"-DCAPABILITIES={gpus}")
        (home / "libnvidia-ml.so.1").write_bytes(nvml)
    return {"LD_LIBRARY_PATH": str(home)}


def install_torch(site, cuda):
    """A torch that has only its version.py, laid out as the real one's is."""
    (site / "torch").mkdir(exist_ok=True)
    (site / "torch/__init__.py").write_text("from . import version")
    lines = [
        "from typing import Optional",
        "__all__ = ['__version__', 'cuda']",
        "__version__ = '2.9.1'",
        f"cuda: Optional[str] = {cuda!r}",
    ]
    (site / "torch/version.py").write_text("\n".join(lines))
