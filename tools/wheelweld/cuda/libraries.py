"""The libraries that the user's machine provides, and that a wheel must never carry.

A private copy of the driver cannot talk to the kernel module, and a private copy of a toolkit
or torch library has its own state beside the one that the process already loaded.
"""

import re
import zipfile
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

# Whole names, not prefixes: a package's own `libcublas_helpers.so` has to be bundled.
_DRIVER = """
    cuda cudadebugger nvcuda nvcuvid nvencodeapi nvml nvoptix nvidia-encode nvidia-ml nvidia-nvvm
    nvidia-opticalflow nvidia-ptxjitcompiler
"""
_TOOLKIT = """
    accinj64 checkpoint cublas cublasLt cudart cudla cufft cufftw cufile cufile_rdma cuinj64 cupti
    curand cusolver cusolverMg cusparse nppc nppial nppicc nppidei nppif nppig nppim nppist nppisu
    nppitc npps nvblas nvfatbin nvJitLink nvjpeg nvperf_host nvperf_target nvrtc nvrtc.alt
    nvrtc-builtins nvrtc-builtins.alt nvToolsExt nvtx3interop nvvm pcsamplingutil
"""
_INSTALLED_WITH_TORCH = """
    c10 c10_cuda caffe2_nvrtc shm torch torch_cpu torch_cuda torch_cuda_linalg torch_global_deps
    torch_nvshmem torch_python cudnn cudnn_adv cudnn_cnn cudnn_engines_precompiled
    cudnn_engines_runtime_compiled cudnn_graph cudnn_heuristic cudnn_ops cusparseLt nccl
    nvshmem_host
"""
_STEMS = (_DRIVER + _TOOLKIT + _INSTALLED_WITH_TORCH).split()

LINUX_PATTERNS = tuple(
    pattern for stem in _STEMS for pattern in (f"lib{stem}.so*", f"lib{stem}-{'[0-9a-f]' * 8}.so*")
)
# As in nvcuda.dll, cupti64_2026.1.2.dll and nvJitLink_130_0.dll. delvewheel knows only `*`.
WINDOWS_PATTERNS = tuple(
    f"{stem}{suffix}.dll".lower() for stem in _STEMS for suffix in ("", "64_*", "_*0_0")
)

_LIBRARY = re.compile(r".+\.(so(\.[\d.]+)?|dll)", re.IGNORECASE)
_REPAIR_HASH = re.compile(r"-([0-9a-f]{8}|[0-9a-f]{32})(?=\.)")


def bundled_by_repair(members: Iterable[str]) -> list[str]:
    """The provided libraries among a wheel's `members` that a repair tool has put there."""
    found = []
    for member in members:
        path = PurePosixPath(member)
        name, hashes = _REPAIR_HASH.subn("", path.name)
        if (hashes or path.parent.suffix == ".libs") and _is_provided(name):
            found.append(member)
    return found


def libraries_in(wheels: Iterable[Path]) -> list[str]:
    """The file names of the shared libraries in `wheels`."""
    names: set[str] = set()
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            names.update(PurePosixPath(member).name for member in archive.namelist())
    return sorted(name for name in names if _LIBRARY.fullmatch(name) and ".cpython-" not in name)


def _is_provided(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in LINUX_PATTERNS) or any(
        fnmatchcase(name.lower(), pattern) for pattern in WINDOWS_PATTERNS
    )
