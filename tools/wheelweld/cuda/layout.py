"""Laying NVIDIA's wheels and conda-forge's nvcc out as the toolkit that build tools expect."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from wheelweld.config.platforms import Platform
from wheelweld.cuda.stubs import add_stubs

NVCC_WRAPPER = Path(__file__).with_name("nvcc.sh")


def target_folder(platform: Platform) -> str:
    """Where NVIDIA's installers and conda keep the headers and libraries on Linux."""
    return "targets/sbsa-linux" if platform.arch == "arm64" else "targets/x86_64-linux"


def join_wheels(nvidia: Path, root: Path) -> None:
    """Lay nvidia/*/ over each other: 12 has a folder for each component, 13 one for all."""
    for component in sorted(filter(Path.is_dir, nvidia.iterdir())):
        for folder in filter(Path.is_dir, sorted(component.iterdir())):
            _move_files(folder, root / folder.name)


def join_conda_nvcc(prefix: Path, root: Path) -> None:
    """Add the programs of a conda prefix. The headers and libraries stay those of the wheels."""
    for folder in ("bin", "nvvm"):
        _move_files(prefix / "Library" / folder, root / folder)  # Windows
        _move_files(prefix / folder, root / folder)
    profile = root / "bin/nvcc.profile"
    settings = profile.read_bytes().replace(b"/$(_TARGET_DIR_)", b"")
    profile.unlink()  # it is a hard link into conda's own cache
    profile.write_bytes(settings)


def wrap_nvcc(root: Path) -> None:
    (root / "bin/nvcc").rename(root / "bin/nvcc.real")
    install_wrapper(root / "bin")


def install_wrapper(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(NVCC_WRAPPER, folder / "nvcc").chmod(0o755)


def add_links(root: Path) -> None:
    """Build scripts expect lib64/, and linkers the unversioned names. Wheels hold no links."""
    (root / "lib64").symlink_to("lib")
    for library in sorted((root / "lib").glob("lib*.so.*")):
        link = library.with_name(library.name.partition(".so.")[0] + ".so")
        if not link.exists():
            link.symlink_to(library.name)


def add_missing_parts(root: Path, version: str, platform: Platform) -> None:
    """Add what no wheel has. Safe to repeat, for the toolkits that earlier releases cached."""
    if platform.os == "linux":
        add_stubs(root, platform)
    if platform.os == "linux" and os.name != "nt":  # Meson looks nowhere else
        target = root / target_folder(platform)
        target.mkdir(parents=True, exist_ok=True)
        for name in ("include", "lib"):
            with suppress(FileExistsError):
                (target / name).symlink_to(f"../../{name}")
    # With no nvcc, this is how CMake's FindCUDAToolkit knows a toolkit.
    (root / "version.txt").write_text(f"CUDA Version {version}\n", encoding="utf-8")


def _move_files(source: Path, destination: Path) -> None:
    for file in sorted(source.rglob("*")):
        if file.is_file() and file.suffix not in (".py", ".pyc"):
            target = destination / file.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
