"""Whether a package's build runs nvcc.

A `.cu` file alone does not say so: many are data, for NVRTC to compile at run time. Nor does the
word nvcc alone: many scripts look for it only to find the toolkit.
"""

import re
from collections.abc import Collection
from pathlib import Path

from wheelweld.config.project import Package
from wheelweld.sources.listing import is_built, source_files
from wheelweld.sources.scripts import script_text

_ALWAYS_RUNS_NVCC = re.compile(
    r"""
      \b(?i:project|enable_language|check_language)\s*\((?:[^()"]|"[^"]*")*?(?<=[\s(])CUDA[\s)]
    | \b(?i:cuda_(add_library|add_executable|compile\w*))\s*\(           # CMake's old FindCUDA
    | \b(project\s*\([^(),]*,|add_languages\s*\()[^()]*'cuda'             # Meson
    | \bC(UDA|uda)Extension\b                                             # torch, setuptools-cuda
    """,
    re.VERBOSE,
)
# The last is a list of languages that CMake gets from a variable.
_MAY_RUN_NVCC = re.compile(r"(?i:nvcc)|CUDACXX|CMAKE_CUDA_|\b(?i:set|list)\s*\([^()]*\sCUDA[\s)]")
_NAMES_A_KERNEL = re.compile(r"""\.cu\b|-x\W+cu\b""")
_SETS_TORCH_LIST = re.compile(
    r"""setdefault\(\s*["']TORCH_CUDA_ARCH_LIST|TORCH_CUDA_ARCH_LIST["']\]\s*=(?!=)"""
)


def compiles_kernels(package: Package, files: Collection[Path]) -> bool:
    built = [file for file in files if is_built(package.path, file)]
    scripts = script_text(package, built)
    if _ALWAYS_RUNS_NVCC.search(scripts):
        return True
    has_kernels = any(".cu" in file.suffixes for file in built) or _NAMES_A_KERNEL.search(scripts)
    return bool(has_kernels and _MAY_RUN_NVCC.search(scripts))


def must_ship_kernels(package: Package) -> bool:
    """Whether it has `.cu` files of its own, and build files that would compile them."""
    files = source_files(package.path)
    has_sources = any(file.suffix == ".cu" and is_built(package.path, file) for file in files)
    return has_sources and compiles_kernels(package, files)


def chooses_torch_architectures(package: Package, files: Collection[Path]) -> bool:
    return bool(_SETS_TORCH_LIST.search(script_text(package, [*files])))
