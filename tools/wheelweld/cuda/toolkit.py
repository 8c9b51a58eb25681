"""A CUDA toolkit: the user's own, or one joined from NVIDIA's wheels into the usual layout."""

import os
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from wheelweld.config.platforms import Platform, host_platform
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.libraries import extra_in_major
from wheelweld.environments.cache import cache_folder, made_once
from wheelweld.environments.uv import UnresolvableError, run_uv
from wheelweld.errors import WheelweldError, suggest
from wheelweld.files import remove_tree


@dataclass(frozen=True)
class Toolkit:
    root: Path
    version: str  # X.Y, as its cuda.h declares
    # CUDA 13 keeps CCCL in a folder that only nvcc searches. Put there unasked, it would wake
    # code behind `__has_include` that the package's own builds never compile, or link for.
    with_cccl: bool = True

    @property
    def major(self) -> int:
        return int(self.version.split(".")[0])

    @property
    def bindings_requirement(self) -> str:
        return f"cuda-bindings=={self.version}.*"

    @property
    def include_dirs(self) -> list[Path]:
        return self._existing("include", *["include/cccl"] * self.with_cccl)

    @property
    def library_dirs(self) -> list[Path]:
        found = self._existing("lib/x64") or self._existing("lib64") or self._existing("lib")
        return found + self._existing("lib64/stubs")

    def _existing(self, *folders: str) -> list[Path]:
        return [self.root / folder for folder in folders if (self.root / folder).is_dir()]


def declared_version(header: Path) -> str | None:
    """The X.Y that cuda.h or cuda_runtime_api.h declares; `None` for any other header."""
    match = re.search(rb"^#\s*define\s+CUDA(?:RT)?_VERSION\s+(\d+)", header.read_bytes(), re.M)
    return f"{int(match[1]) // 1000}.{int(match[1]) % 1000 // 10}" if match else None


def local_toolkit() -> Toolkit | None:
    """The toolkit that CUDA_PATH names, or else CUDA_HOME."""
    variable = next((name for name in ("CUDA_PATH", "CUDA_HOME") if os.environ.get(name)), None)
    if variable is None:
        return None
    root = Path(os.environ[variable]).resolve()
    header = root / "include/cuda.h"
    if not header.is_file() or (version := declared_version(header)) is None:
        raise WheelweldError(
            f"{variable} is {root}, which has no include/cuda.h that declares CUDA_VERSION",
            fix=f"point {variable} at a CUDA toolkit, or unset it to have one fetched",
        )
    return Toolkit(root, version)


def provide_toolkit(
    cuda: Cuda,
    components: Collection[str],
    *,
    platform: Platform | None = None,
    progress: Progress | None = None,
) -> Toolkit:
    """The toolkit from NVIDIA's wheels. It is fetched once, and then needs no network."""
    platform = platform or host_platform()
    extras = _extras(cuda, components)

    def fetch(folder: Path) -> None:
        with (progress or Progress()).task(f"CUDA {cuda.toolkit}: fetch {', '.join(extras)}"):
            _install(cuda, extras, platform, folder / "wheels")
            _join(folder / "wheels/nvidia", folder)
            remove_tree(folder / "wheels")
            if platform.os == "linux" and os.name != "nt":
                _add_usual_links(folder)
        found = declared_version(folder / "include/cuda.h")
        if found != cuda.minor_release:
            raise WheelweldError(f"cuda-toolkit {cuda.toolkit} holds the headers of CUDA {found}")

    name = "-".join([cuda.toolkit, platform.name, *extras])
    return Toolkit(made_once(cache_folder("toolkits") / name, fetch), cuda.minor_release)


def toolkit_requirement(cuda: Cuda, components: Collection[str]) -> str:
    pin = f"{cuda.toolkit}.*" if cuda.toolkit == cuda.minor_release else cuda.toolkit
    return f"cuda-toolkit[{','.join(_extras(cuda, components))}]=={pin}"


def _extras(cuda: Cuda, components: Collection[str]) -> list[str]:
    names = {"cudart", *components}  # cuda.h comes with cudart
    return sorted({extra_in_major(name, cuda.major) for name in names})


def _install(cuda: Cuda, extras: list[str], platform: Platform, target: Path) -> None:
    try:
        run_uv(
            *("pip", "install", "--target", target, "--python-platform", platform.uv_target),
            *("--python", sys.executable, "--only-binary=:all:", "--link-mode=copy"),
            toolkit_requirement(cuda, extras),
            purpose=f"fetch CUDA {cuda.toolkit}",
        )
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


def _join(nvidia: Path, root: Path) -> None:
    """Lay nvidia/*/ over each other: 12 has a folder for each component, 13 one for all."""
    for file in sorted(path for path in nvidia.glob("*/*/**/*") if path.is_file()):
        if file.suffix not in (".py", ".pyc"):
            target = root.joinpath(*file.relative_to(nvidia).parts[1:])
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


def _add_usual_links(root: Path) -> None:
    """Build scripts expect lib64/, and linkers the unversioned names. Wheels hold no links."""
    (root / "lib64").symlink_to("lib")
    for library in sorted((root / "lib").glob("lib*.so.*")):
        link = library.with_name(library.name.partition(".so.")[0] + ".so")
        if not link.exists():
            link.symlink_to(library.name)
