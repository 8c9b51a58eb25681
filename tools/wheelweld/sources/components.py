"""What a package needs of CUDA, guessed from its sources unless its settings say.

A build that is seen to need more gets it, so a wrong guess costs only a second run.
"""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from wheelweld.config.project import Package
from wheelweld.sources.kernels import compiles_kernels
from wheelweld.sources.listing import (
    COMPILED_SUFFIXES,
    SOURCE_SUFFIXES,
    declared_files,
    is_built,
    source_files,
)
from wheelweld.sources.scripts import script_text

_COMPILING_TOOLS = {"cython", "cuda-bindings", "cuda-python", "scikit-build-core", "meson-python"}

ADD_ON_HEADER = r"(nccl|cudnn|cudss|cutensor|nvshmem)\w*\.h"  # of NVIDIA's, and not in the toolkit

# The components behind each header, and behind each module of cuda.bindings that includes one.
_RUNTIME = ("crt", "cccl")
_NEEDS = {
    r"cyruntime|cuda_(runtime|fp\d+|bf16|occupancy)\w*\.h": _RUNTIME,
    r"(builtin|driver|library|vector)_types\.h": _RUNTIME,
    # What a build is seen to miss, when another project's header has included the runtime's.
    r"crt/[\w.]+": _RUNTIME,
    ADD_ON_HEADER: _RUNTIME,
    r"(cuda/[\w/]+|nv/target|(cub|thrust)/[\w/.]+|cooperative_groups\.h|cuComplex\.h)": _RUNTIME,
    # cydriver and cyruntime include these in some releases of the bindings and not in others.
    r"cydriver|cyruntime|cudaProfiler\.h|cuda_profiler_api\.h": ("profiler",),
    r"cynvrtc|nvrtc\.h": ("nvrtc",),
    r"nvJitLink\.h": ("nvjitlink",),
    r"nvFatbin\.h": ("nvfatbin",),
    r"nvvm\.h": ("nvvm",),
    r"nvml\.h": ("nvml",),
    r"nvtx3/[\w.]+": ("nvtx",),
    r"cycufile|cufile\.h": ("cufile",),
    r"cupti\w*\.h": ("cupti", *_RUNTIME),
    r"npp\w*\.h": ("npp", *_RUNTIME),
    # torch's headers include these in their turn.
    r"c10/cuda/[\w/.]+": _RUNTIME,
    r"(ATen/(native/)?cuda|THC)/[\w/.]+": ("cublas", "cusolver", "cusparse", *_RUNTIME),
    **{
        rf"{library}\w*\.h": (library, *_RUNTIME)
        for library in ("cublas", "cufft", "curand", "cusolver", "cusparse", "nvjpeg")
    },
}
_INCLUDE = re.compile(r"""(?:#\s*include|extern\s+from)\s*["'<]+([^"'>\n]+)""")
# See Toolkit.with_cccl.
_OPTIONAL_CCCL = re.compile(r"""__has_include\s*\(\s*["<]((?:cuda|cub|thrust)/[^">]+)""")
_CIMPORT = re.compile(r"^[ \t]*(?:from +\S+ +)?cimport\b[^#\n(]*(?:\([^)]*\))?", re.M)
# The modules of cuda.bindings that wrap a `cy` module and cimport it in turn.
_WRAPPER = re.compile(r"bindings(?:\.|\s+cimport\b.*\b)(driver|runtime|nvrtc|cufile)\b")
# How CMake, a command, and setuptools or Meson name the libraries to link.
_LINKED = re.compile(
    r"""(?<![\w-])(?:(?:CUDA::|-l)(\w+)|(?:libraries|modules)["']?\s*\+?[=:]\s*\[([^\]]*))"""
)


def components_of(package: Package, siblings: Iterable[Package] = ()) -> frozenset[str]:
    """The extras of cuda-toolkit that the package compiles against, through `siblings` too."""
    needed = components_in(package, declared_files(package))
    return needed.union(*(components_of(sibling) - {"nvcc"} for sibling in siblings))


def components_in(package: Package, files: Collection[Path]) -> frozenset[str]:
    """The same for one package whose files are known."""
    if package.settings.toolkit_components is not None:
        return frozenset(package.settings.toolkit_components)
    built = [file for file in files if is_built(package.path, file)]
    texts = (
        file.read_text(encoding="utf-8", errors="replace")
        for file in built
        if suffix_of(file) in SOURCE_SUFFIXES
    )
    compiler = {"nvcc"} if compiles_kernels(package, files) else set()
    return frozenset(components_used_by(texts) | _linked_by(script_text(package, built)) | compiler)


def components_used_by(texts: Iterable[str]) -> set[str]:
    names: set[str] = set()
    for text in texts:
        names |= set(_INCLUDE.findall(text)) - set(_OPTIONAL_CCCL.findall(text))
        if "cimport" not in text:  # which is much quicker to tell
            continue
        for statement in _CIMPORT.findall(text):
            names.update(re.findall(r"\bcy\w+", statement))
            names.update(f"cy{module}" for module in _WRAPPER.findall(statement))
    return _behind(names)


def _linked_by(scripts: str) -> set[str]:
    """A library is named as its header is, which may be included only by code that is fetched."""
    named = " ".join(one or several for one, several in _LINKED.findall(scripts))
    return _behind({f"{library}.h" for library in re.findall(r"\w+", named)})


def _behind(names: Collection[str]) -> set[str]:
    needs = (needs for known, needs in _NEEDS.items() if any(re.fullmatch(known, n) for n in names))
    return {"cudart"}.union(*needs)


def builds_per_major(package: Package, files: Collection[Path] | None = None) -> bool:
    """False for a pure-Python package, which builds once."""
    if package.settings.per_major is not None:
        return package.settings.per_major
    return looks_compiled(package, files)


def asks_for_toolkit(package: Package) -> bool:
    """By its settings or build files. Its C files do not tell, as they may be data."""
    return bool(package.settings.toolkit_components) or _has_compiling_build(package)


def _has_compiling_build(package: Package) -> bool:
    script = package.path / "setup.py"
    return bool(package.build_requires & _COMPILING_TOOLS) or (
        script.is_file() and _reads_the_toolkit(script)
    )


def looks_compiled(package: Package, files: Collection[Path] | None = None) -> bool:
    return _has_compiling_build(package) or any(
        suffix_of(file) in COMPILED_SUFFIXES
        for file in (source_files(package.path) if files is None else files)
        if is_built(package.path, file)
    )


def _reads_the_toolkit(script: Path) -> bool:
    return bool(re.search(rb"CUDA_(PATH|HOME|MAJOR)|ext_modules", script.read_bytes()))


def suffix_of(file: Path) -> str:
    """The suffix of the file, or of what it becomes if it is a template."""
    return Path(file.stem).suffix if file.suffix in (".in", ".tp") else file.suffix
