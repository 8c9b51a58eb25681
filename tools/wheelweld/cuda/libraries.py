"""The libraries that come from outside a wheel: from the driver, from NVIDIA's wheels or torch.

Repair leaves out exactly these, and `check` expects exactly these to be absent. A private copy of
the driver cannot talk to the kernel module, and a private copy of any other has its own state
beside the one that the process already loaded.
"""

import re
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path, PurePosixPath

from merge_wheels import Variant
from wheelweld.environments.installed import Installed, required_by


class Kind(Enum):
    DRIVER = auto()
    CUDART = auto()
    TOOLKIT = auto()
    ADD_ON = auto()  # NVIDIA's, with a distribution of its own, as cuDNN and NCCL have
    TORCH = auto()
    TORCH_CUDA = auto()


# A stem is a file name less its `lib`, its version and its extension. Stems are whole names, not
# prefixes: a package's own `libcublas_helpers.so` has to be bundled. So has its `libshm.so` or
# `libcheckpoint.so`, though torch and CUPTI have namesakes, which extensions do not link.
_STEMS_BY_KIND = {
    Kind.DRIVER: "cuda cudadebugger nvcuda nvcuvid nvEncodeAPI64 nvidia-* nvml nvoptix",
    Kind.TOOLKIT: "accinj64 cuinj64",  # in no wheel of the toolkit
    Kind.ADD_ON: """
        cudnn cudnn_adv cudnn_adv_infer cudnn_adv_train cudnn_cnn cudnn_cnn_infer cudnn_cnn_train
        cudnn_engines_* cudnn_graph cudnn_heuristic cudnn_ops cudnn_ops_infer cudnn_ops_train
        cusparseLt cutensor cutensorMg cutensorMp nccl nvshmem_host
    """,
    Kind.TORCH: "c10 torch torch_cpu torch_global_deps torch_python",
    Kind.TORCH_CUDA: "c10_cuda caffe2_nvrtc torch_cuda torch_cuda_linalg torch_nvshmem",
}
# The toolkit's libraries, by the extra of the `cuda-toolkit` distribution that installs them.
_STEMS_BY_EXTRA = {
    "cublas": "cublas cublasLt nvblas",
    "cudart": "cudart",
    "cudla": "cudla",
    "cufft": "cufft cufftw",
    "cufile": "cufile cufile_rdma",
    "cupti": "cupti nvperf_host nvperf_target pcsamplingutil",
    "curand": "curand",
    "cusolver": "cusolver cusolverMg",
    "cusparse": "cusparse",
    "npp": "nppc nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc npps",
    "nvfatbin": "nvfatbin",
    "nvjitlink": "nvJitLink",
    "nvjpeg": "nvjpeg",
    "nvrtc": "nvrtc nvrtc.alt nvrtc-builtins nvrtc-builtins.alt",
    "nvtx": "nvToolsExt nvtx3interop",
    "nvvm": "nvvm",
}
# What an extra is called in the majors where it has another name, or is part of another.
_EXTRA_IN_MAJOR = {("crt", 12): "nvcc", ("nvvm", 12): "nvcc", ("culibos", 12): "cudart"}

# Extras whose libraries have the CUDA major as their version, as libnvrtc.so.13 has.
_VERSIONED_BY_MAJOR = {
    "cublas",
    "cudart",
    "cupti",
    "npp",
    "nvfatbin",
    "nvjitlink",
    "nvjpeg",
    "nvrtc",
}
# Those that count their own way: the CUDA majors that shipped each version.
_MAJORS_BY_VERSION: dict[str, dict[int, tuple[int, ...]]] = {
    "cufft": {10: (10, 11), 11: (12,), 12: (13,)},
    "cusolver": {11: (11, 12), 12: (13,)},
    "cusparse": {11: (11,), 12: (12, 13)},
}

_EXTRAS = {stem: extra for extra, stems in _STEMS_BY_EXTRA.items() for stem in stems.split()}
_KINDS = {
    **{stem: kind for kind, stems in _STEMS_BY_KIND.items() for stem in stems.split()},
    **{stem: Kind.CUDART if stem == "cudart" else Kind.TOOLKIT for stem in _EXTRAS},
}

_TOOLKIT_PROJECT = re.compile(
    rf"nvidia-(cuda-.+|nvml-dev|nvptxcompiler|{'|'.join(_STEMS_BY_EXTRA)})(-cu\d+)?"
)
_LIBRARY = re.compile(r".+\.(so(\.[\d.]+)?|dll)", re.IGNORECASE)
# auditwheel and delvewheel put a hash into the name of each library that they bundle.
_REPAIR_HASH = re.compile(r"-(?:[0-9a-f]{32}|[0-9a-f]{8})(?=[.-])")
# Windows appends the minor, as in nvrtc64_120_0.dll. CUPTI has a year there instead.
_VERSION = re.compile(r"(?:\.so\.|_)(\d\d)\d?(?!\d)")


def _linux_pattern(stem: str) -> str:
    return f"lib{stem}.so*"


def _windows_patterns(stem: str) -> list[str]:
    """As in nvcuda.dll, cupti64_2026.1.2.dll and nvJitLink_130_0.dll. delvewheel knows only `*`."""
    suffixes = ("", "_*") if stem.endswith("64") else ("", "64_*", "_*0_0")
    return [f"{stem}{suffix}.dll".lower() for suffix in suffixes]


LINUX_PATTERNS = tuple(
    _linux_pattern(stem + hashed) for stem in _KINDS for hashed in ("", "-" + "[0-9a-f]" * 8)
)
WINDOWS_PATTERNS = tuple(pattern for stem in _KINDS for pattern in _windows_patterns(stem))


@dataclass(frozen=True)
class OutsideLibrary:
    """`majors` are the CUDA majors that it belongs to, if its file name tells."""

    stem: str
    kind: Kind
    majors: tuple[int, ...]

    def toolkit_extra(self, major: int) -> str | None:
        """The extra of `cuda-toolkit` that installs it under `major`, if there is one."""
        return extra_in_major(_EXTRAS[self.stem], major) if self.stem in _EXTRAS else None


@cache
def outside_library(file_name: str) -> OutsideLibrary | None:
    """What a Linux or Windows library of this name is. None for one that a wheel has to carry."""
    name = without_repair_hash(file_name)
    if ".so" not in name and not name.lower().endswith(".dll"):
        return None
    for stem, kind in _KINDS.items():
        if _matches(name, _linux_pattern(stem)) or any(
            _matches(name.lower(), pattern) for pattern in _windows_patterns(stem)
        ):
            return OutsideLibrary(stem, kind, _majors_of(_EXTRAS.get(stem, ""), name))
    return None


def _matches(name: str, pattern: str) -> bool:
    """Its start is tried first, as compiling every pattern would take a tenth of a second."""
    return name.startswith(re.split(r"[*?[]", pattern)[0]) and fnmatchcase(name, pattern)


def extra_in_major(extra: str, major: int) -> str:
    """What `cuda-toolkit` of `major` calls the extra that the newest one calls `extra`."""
    return _EXTRA_IN_MAJOR.get((extra, major), extra)


def without_repair_hash(file_name: str) -> str:
    return _REPAIR_HASH.sub("", file_name)


def bundled_by_repair(members: Iterable[str]) -> list[str]:
    """The outside libraries among a wheel's `members` that a repair tool has put there."""
    return [
        str(path)
        for path in map(PurePosixPath, members)
        if (_REPAIR_HASH.search(path.name) or path.parent.suffix == ".libs")
        and outside_library(path.name)
    ]


def libraries_in(wheels: Iterable[Path]) -> list[str]:
    """The file names of the shared libraries in `wheels`."""
    names: set[str] = set()
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            names.update(PurePosixPath(member).name for member in archive.namelist())
    return sorted(filter(is_shared_library, names))


def libraries_of_requirements(
    requires: Iterable[str], installed: Mapping[str, Installed], variant: Variant
) -> dict[str, list[str]]:
    """By project, the shared libraries of those of `installed` that a wheel `requires` to run.

    torch's are left out: it has namesakes of libraries that a wheel must bundle, such as libgomp.
    """
    others = {name: one for name, one in installed.items() if name != "torch"}
    found = {
        one.name: [PurePosixPath(file).name for file in one.files if is_shared_library(file)]
        for one in required_by(requires, others, variant.of_major.label)
    }
    return {project: names for project, names in found.items() if names}


def is_shared_library(path: str) -> bool:
    """Other than an extension module for one Python."""
    return bool(_LIBRARY.fullmatch(path)) and ".cpython-" not in path


def is_toolkit_project(name: str) -> bool:
    """Whether `cuda-toolkit` installs it."""
    return bool(_TOOLKIT_PROJECT.fullmatch(name))


def _majors_of(extra: str, name: str) -> tuple[int, ...]:
    if not (version := _VERSION.search(name)):
        return ()
    if extra in _VERSIONED_BY_MAJOR:
        return (int(version[1]),)
    return _MAJORS_BY_VERSION.get(extra, {}).get(int(version[1]), ())
