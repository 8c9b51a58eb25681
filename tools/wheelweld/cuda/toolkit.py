"""A CUDA toolkit, and fetching one."""

import os
import re
import shutil
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from wheelweld.config.platforms import Platform, host_platform
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda import layout
from wheelweld.cuda.libraries import extra_in_major
from wheelweld.environments.cache import cache_folder, entry_name, made_once
from wheelweld.environments.installing import install_verified
from wheelweld.environments.uv import UnresolvableError, run_uv
from wheelweld.errors import WheelweldError, suggest
from wheelweld.files import remove_tree

FIRST_MAJOR_WITH_NVCC_WHEEL = 13  # the `nvcc` wheel of 12 has headers and ptxas, and no nvcc
# What nvcc cannot compile and link without.
_WITH_NVCC = ("crt", "cccl", "nvvm", "culibos")


@dataclass(frozen=True)
class Toolkit:
    root: Path
    version: str  # X.Y, as its cuda.h declares
    # CUDA 13 keeps CCCL in a folder that only nvcc searches. Put there unasked, it would wake
    # code behind `__has_include` that the package's own builds never compile, or link for.
    with_cccl: bool = True
    cudacxx: str | None = None  # the compiler to name in CUDACXX, if that is not bin/nvcc
    with_bindings: bool = True  # whether the build gets the cuda-bindings that go with it

    @property
    def major(self) -> int:
        return int(self.version.split(".")[0])

    @property
    def bindings_requirement(self) -> str:
        return f"cuda-bindings=={self.version}.*"

    @property
    def nvcc(self) -> Path | None:
        found = shutil.which("nvcc", path=self.root / "bin")
        return Path(found) if found else None

    @property
    def include_dirs(self) -> list[Path]:
        if self.with_cccl:
            return self._existing("include", "include/cccl")
        return self._existing("include")

    @property
    def library_dirs(self) -> list[Path]:
        found = self._existing("lib/x64") or self._existing("lib64") or self._existing("lib")
        return found + (self._existing("lib64/stubs") or self._existing("lib/stubs"))

    def _existing(self, *folders: str) -> list[Path]:
        return [self.root / folder for folder in folders if (self.root / folder).is_dir()]


def declared_version(header: Path) -> str | None:
    """The X.Y that cuda.h or cuda_runtime_api.h declares; `None` for any other header."""
    match = re.search(rb"^#\s*define\s+CUDA(?:RT)?_VERSION\s+(\d+)", header.read_bytes(), re.M)
    return f"{int(match[1]) // 1000}.{int(match[1]) % 1000 // 10}" if match else None


def provide_toolkit(
    cuda: Cuda,
    components: Collection[str],
    *,
    platform: Platform | None = None,
    cross: bool = False,
    progress: Progress | None = None,
) -> Toolkit:
    """The toolkit from NVIDIA's wheels. It is fetched once, and then needs no network.

    With `nvcc` among the components it has that compiler, whatever the major. With `cross`, that
    runs on this machine, and only the headers and libraries are those of `platform`.
    """
    platform = platform or host_platform()
    with_nvcc = "nvcc" in components
    runs_on = host_platform() if cross and with_nvcc else platform
    extras = _extras(cuda, components)

    def fetch(folder: Path) -> None:
        parts = ", ".join(sorted({*extras, "nvcc"}) if with_nvcc else extras)
        with (progress or Progress()).task(f"CUDA {cuda.toolkit}: fetch {parts}"):
            _fetch(cuda, extras, platform, runs_on if with_nvcc else None, folder)
        found = declared_version(folder / "include/cuda.h")
        if found != cuda.minor_release:
            raise WheelweldError(f"cuda-toolkit {cuda.toolkit} holds the headers of CUDA {found}")
        layout.add_missing_parts(folder, cuda.minor_release, platform)

    name = "-".join([cuda.toolkit, platform.name, *extras])
    if with_nvcc:
        name += f"-nvcc-on-{runs_on.name}"
    root = made_once(cache_folder("toolkits") / entry_name(name), fetch)
    if (root / "bin/nvcc.real").exists():
        layout.wrap_nvcc(root)
    return Toolkit(root, cuda.minor_release)


def toolkit_requirement(cuda: Cuda, components: Collection[str]) -> str:
    """For the headers and libraries. It brings no nvcc: see `nvcc_requirement`."""
    return _requirement(cuda, _extras(cuda, components))


def nvcc_requirement(cuda: Cuda) -> str:
    """Any nvcc of the toolkit's minor, since the one that cuda-toolkit pins may be yanked."""
    return f"nvidia-cuda-nvcc=={cuda.minor_release}.*"


def _requirement(cuda: Cuda, extras: list[str]) -> str:
    pin = f"{cuda.toolkit}.*" if cuda.toolkit == cuda.minor_release else cuda.toolkit
    return f"cuda-toolkit[{','.join(extras)}]=={pin}"


def _fetch(
    cuda: Cuda, extras: list[str], platform: Platform, nvcc_runs_on: Platform | None, root: Path
) -> None:
    scratch = root / "fetched"
    if nvcc_runs_on and cuda.major >= FIRST_MAJOR_WITH_NVCC_WHEEL:
        _install_with_nvcc(cuda, extras, platform, scratch)
    else:
        _install(cuda, extras, platform, scratch)
    layout.join_wheels(scratch / "nvidia", root)
    if nvcc_runs_on and cuda.major < FIRST_MAJOR_WITH_NVCC_WHEEL:
        from wheelweld.cuda.conda_forge import unpack_newest

        names = ["cuda-nvcc-tools"]
        if platform.os == "windows":
            names.append("cuda-nvcc-dev_win-64")
        elif nvcc_runs_on != platform:
            names.append("cuda-nvvm-impl")  # the wheel's libnvvm is for the other processor
        specs = [f"{name} {cuda.minor_release}.*" for name in names]
        unpack_newest(specs, nvcc_runs_on, scratch / "conda")
        layout.join_conda_nvcc(scratch / "conda", root, cross=nvcc_runs_on != platform)
    elif nvcc_runs_on and nvcc_runs_on != platform:
        _install_with_nvcc(cuda, _extras(cuda, ["nvcc"]), nvcc_runs_on, scratch / "host")
        layout.join_wheels(scratch / "host/nvidia", scratch / "joined")
        layout.take_programs(scratch / "joined", root)
    remove_tree(scratch)
    if platform.os == "linux" and os.name != "nt":
        layout.add_links(root)
        if nvcc_runs_on:
            layout.prepare_nvcc(root)


def _install_with_nvcc(cuda: Cuda, extras: list[str], platform: Platform, target: Path) -> None:
    try:
        _install(cuda, [*extras, "nvcc"], platform, target)
    except UnresolvableError:
        _install(cuda, extras, platform, target, nvcc_requirement(cuda))


def _extras(cuda: Cuda, components: Collection[str]) -> list[str]:
    names = {"cudart", *components}  # cuda.h comes with cudart
    if "nvcc" in names:
        names = names.union(_WITH_NVCC) - {"nvcc"}
    return sorted({extra_in_major(name, cuda.major) for name in names})


def _install(cuda: Cuda, extras: list[str], platform: Platform, target: Path, *more: str) -> None:
    def install(*options: str) -> None:
        run_uv(
            *("pip", "install", "--target", target, "--python-platform", platform.uv_target),
            *("--python", sys.executable, "--only-binary=:all:", "--link-mode=copy"),
            *options,
            _requirement(cuda, extras),
            *more,
            purpose=f"fetch CUDA {cuda.toolkit}",
        )

    try:
        install_verified(target, install)
    except UnresolvableError as error:
        # A release that exists and fails to resolve gets uv's own account of what it depends on.
        if not re.search(r"depends?\s+on", str(error)):
            raise WheelweldError(
                f"unknown CUDA version {cuda.toolkit}: the index has no such cuda-toolkit",
                fix="`pip index versions cuda-toolkit` lists those that exist",
            ) from error
        raise
    # uv only warns of an extra that does not exist.
    metadata = next(target.glob("cuda_toolkit-*.dist-info/METADATA")).read_text(encoding="utf-8")
    offered = re.findall(r"^Provides-Extra: (\S+)", metadata, re.M)
    for extra in extras:
        if extra not in offered:
            raise WheelweldError(
                f"CUDA {cuda.toolkit} has no component '{extra}'", fix=suggest(extra, offered)
            )
