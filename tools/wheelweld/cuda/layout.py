"""Laying NVIDIA's wheels and conda-forge's nvcc out as the toolkit that build tools expect."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from wheelweld.config.platforms import Platform
from wheelweld.cuda.stubs import add_stubs
from wheelweld.files import replacing

_NVCC_WRAPPER = Path(__file__).with_name("nvcc.sh")
# A toolkit's own programs, beside nvcc. Its bin/ may be all of /usr/bin.
_PROGRAMS = re.compile(
    r"ptxas|fatbinary|nv(link|prune|disasm)|cu(dafe\+\+|objdump|\+\+filt)|bin2c|crt"
)


def target_folder(platform: Platform) -> str:
    """Where NVIDIA's installers and conda keep the headers and libraries on Linux."""
    return "targets/sbsa-linux" if platform.arch == "arm64" else "targets/x86_64-linux"


def join_wheels(nvidia: Path, root: Path) -> None:
    """Lay nvidia/*/ over each other: 12 has a folder for each component, 13 one for all."""
    for component in sorted(filter(Path.is_dir, nvidia.iterdir())):
        for folder in filter(Path.is_dir, sorted(component.iterdir())):
            _move_files(folder, root / folder.name)


def take_programs(other: Path, root: Path) -> None:
    """For cross-compiling: put the programs of another platform's toolkit in place of its own."""
    for folder in ("bin", "nvvm/bin", "nvvm/lib64"):
        _move_files(other / folder, root / folder)
    (root / "nvvm/lib64").mkdir(exist_ok=True)
    for library in other.glob("lib/libnvvm.so.*"):
        library.replace(root / "nvvm/lib64" / library.name)


def join_conda_nvcc(prefix: Path, root: Path, *, cross: bool = False) -> None:
    """Add the programs of a conda prefix. The headers and libraries stay those of the wheels."""
    if cross:
        take_programs(prefix, root)
    else:
        for folder in ("bin", "nvvm"):
            _move_files(prefix / "Library" / folder, root / folder)  # Windows
            _move_files(prefix / folder, root / folder)
    profile = root / "bin/nvcc.profile"
    profile.write_bytes(profile.read_bytes().replace(b"/$(_TARGET_DIR_)", b""))


def prepare_nvcc(root: Path) -> None:
    """On Linux: make way for the wrapper, and have nvcc's programs find their libraries."""
    (root / "bin/nvcc").rename(root / "bin/nvcc.real")
    # For -dlto, nvlink loads this from where NVIDIA's installer has it. The wheels have it in lib/.
    (nvvm := root / "nvvm/lib64").mkdir(parents=True, exist_ok=True)
    for library in root.glob("lib/libnvvm.so.*"):
        if not (nvvm / library.name).exists():
            (nvvm / library.name).symlink_to(f"../../lib/{library.name}")
    _add_unversioned_names(nvvm)
    # It names lib/, which the installer does not make, and with it the current folder.
    profile = root / "bin/nvcc.profile"
    profile.write_bytes(re.sub(rb"(?m)^LD_LIBRARY_PATH\b.*\n", b"", profile.read_bytes()))


def wrap_nvcc(root: Path) -> None:
    """Put the wrapper beside bin/nvcc.real. It has no checksum, and is compared on each use."""
    install_script(_NVCC_WRAPPER, root / "bin/nvcc")


def install_script(script: Path, target: Path) -> Path:
    """Leaves an unchanged one alone, since compiler caches go by its date."""
    text = script.read_text(encoding="utf-8").encode()  # with no CR, however it was checked out
    if not os.access(target, os.X_OK) or target.read_bytes() != text:
        with replacing(target) as draft:
            draft.write_bytes(text)
            draft.chmod(0o755)
    return target


def links_of_view(prefix: Path, target: Path, nvcc: Path | None) -> dict[str, Path]:
    """Where each name of NVIDIA's layout leads, for a toolkit that is installed elsewhere."""
    links = {path.name: path for folder in (prefix, target) for path in sorted(folder.iterdir())}
    if "lib" in links:
        links.setdefault("lib64", links["lib"])
    for name in ("bin", "version.txt"):
        links.pop(name, None)
    programs = sorted(prefix.glob("bin/*"))
    links |= {f"bin/{path.name}": path for path in programs if _PROGRAMS.fullmatch(path.name)}
    return links | ({"bin/nvcc.real": nvcc} if nvcc else {})


def make_view(root: Path, links: Mapping[str, Path], version: str) -> None:
    (root / "bin").mkdir()
    for name, real in links.items():
        (root / name).symlink_to(real)
    _write_version(root, version)


def add_links(root: Path) -> None:
    """Build scripts expect lib64/, and linkers the unversioned names. Wheels hold no links."""
    (root / "lib64").symlink_to("lib")
    _add_unversioned_names(root / "lib")


def add_missing_parts(root: Path, version: str, platform: Platform) -> None:
    """Add what no wheel has."""
    if platform.os == "linux":
        add_stubs(root, platform)
    else:
        from wheelweld.cuda.import_libraries import add_import_libraries  # pefile is slow to import

        add_import_libraries(root)
    if platform.os == "linux" and os.name != "nt":  # Meson looks nowhere else
        target = root / target_folder(platform)
        target.mkdir(parents=True)
        for name in ("include", "lib"):
            (target / name).symlink_to(f"../../{name}")
    _write_version(root, version)


def _add_unversioned_names(folder: Path) -> None:
    for library in sorted(folder.glob("lib*.so.*")):
        link = library.with_name(library.name.partition(".so.")[0] + ".so")
        if not link.exists():
            link.symlink_to(library.name)


def _write_version(root: Path, version: str) -> None:
    """With no nvcc, this is how CMake's FindCUDAToolkit knows a toolkit."""
    (root / "version.txt").write_text(f"CUDA Version {version}\n", encoding="utf-8")


def _move_files(source: Path, destination: Path) -> None:
    for file in sorted(source.rglob("*")):
        if file.is_file() and file.suffix not in (".py", ".pyc"):
            target = destination / file.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
