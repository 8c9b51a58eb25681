"""Which releases of CUDA a build's inputs belong to. In a container, only the hooks can look."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from . import journal

BINDINGS = os.path.join("", "cuda", "bindings", "")

# They have versions of their own, and belong to the toolkit whose cuda.h lies beside them.
_LIBRARY_HEADER = re.compile(
    r"(cuda|cublas|cufft|cufile|cupti|curand|cusolver|cusparse|npp|nvFatbin|nvJitLink|nvjpeg|nvrtc)"
    r"\w*\.h(pp)?"
)
_DECLARED = re.compile(rb"^#\s*define\s+CUDA(?:RT)?_VERSION\s+(\d+)", re.M)


def attach() -> None:
    """Where nothing observes, log the cuda-bindings whose .pxd files this process reads."""
    logged = set()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str) and arguments[0].endswith(".pxd"):
            path = os.path.abspath(arguments[0])
            if BINDINGS in path and path not in logged and os.path.isfile(path):
                logged.add(path)
                journal.log(journal.RELEASES, cuda_releases([path]))

    sys.addaudithook(audit)


def declared_version(header: str | os.PathLike[str]) -> str | None:
    """The X.Y that cuda.h or cuda_runtime_api.h declares; `None` for any other file."""
    if not os.path.isfile(header):
        return None
    with open(header, "rb") as stream:
        match = _DECLARED.search(stream.read())
    return f"{int(match[1]) // 1000}.{int(match[1]) % 1000 // 10}" if match else None


def cuda_releases(files: Iterable[str]) -> dict[str, str]:
    """The release of each toolkit header, runtime library and cuda-bindings among `files`."""
    found = {}
    for file in files:
        name = os.path.basename(file)
        if name in ("cuda.h", "cuda_runtime_api.h"):
            found[file] = declared_version(file)
        elif _LIBRARY_HEADER.fullmatch(name):
            found[file] = declared_version(os.path.join(os.path.dirname(file), "cuda.h"))
        elif name.startswith("libcudart"):
            found[file] = _runtime_version(os.path.realpath(file))
        elif BINDINGS in file and name.endswith(".pxd"):
            site = file.rpartition(BINDINGS)[0]
            found[site + BINDINGS] = _bindings_version(site)
    return {path: release for path, release in found.items() if release}


def are_installed(releases: dict[str, str]) -> bool:
    """Another release of the bindings may have the very same .pxd files."""
    sites = {path.removesuffix(BINDINGS): path for path in releases if path.endswith(BINDINGS)}
    return all(_bindings_version(site) == releases[path] for site, path in sites.items())


def _runtime_version(library: str) -> str | None:
    header = os.path.join(os.path.dirname(os.path.dirname(library)), "include", "cuda.h")
    major = re.search(r"\.so\.(\d+)", library)
    return declared_version(header) or (major[1] if major else None)


def _bindings_version(site: str) -> str | None:
    records = glob.glob(os.path.join(glob.escape(site), "cuda_bindings-*.dist-info"))
    return records[0].removesuffix(".dist-info").rpartition("-")[2] if records else None
