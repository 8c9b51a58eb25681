"""conda-forge's gcc and its glibc 2.28 sysroot, set up to make manylinux binaries."""

import re
from dataclasses import dataclass
from pathlib import Path

from wheelweld.config.platforms import Platform, host_platform
from wheelweld.console import Progress
from wheelweld.cuda import pins
from wheelweld.cuda.conda_forge import install_pinned
from wheelweld.cuda.layout import install_script
from wheelweld.files import remove_tree, sha256, write_text

GLIBC = (2, 28)
GLIBC_NAME = ".".join(map(str, GLIBC))

_CROSS_LINKER = Path(__file__).with_name("ld.sh")
_OWN_RPATH = re.compile(r"%\{!static:-rpath [^}]*\}")


@dataclass(frozen=True)
class Gcc:
    root: Path
    platform: Platform  # that it compiles for

    @property
    def triplet(self) -> str:
        return f"{self.platform.machine}-conda-linux-gnu"

    @property
    def programs(self) -> Path:
        """gcc, ld, strip and the rest under their plain names, to put first on PATH."""
        return self.root / "programs"

    @property
    def sysroot(self) -> Path:
        return self.root / self.triplet / "sysroot"

    @property
    def own_libraries(self) -> Path:
        """The folder with libgcc and libstdc++."""
        return next(self.root.glob(f"lib/gcc/{self.triplet}/*"))

    @property
    def library_dirs(self) -> list[Path]:
        """Where a repair finds what a binary links, such as libgomp."""
        return [self.own_libraries, self.sysroot / "lib64", self.root / "lib"]


def provide_gcc(platform: Platform, progress: Progress) -> Gcc:
    """One that runs on this machine, and compiles for `platform`."""
    name = pins.gcc_set(host_platform().name, platform.name)
    packages = pins.pinned_sets()[name]

    def fetch(draft: Path, final: Path) -> None:
        with progress.task(f"fetch gcc and a sysroot for {platform.name}"):
            install_pinned(packages, draft, final)
            _set_up(Gcc(draft, platform))

    return Gcc(pins.cached(name, [packages, sha256(_CROSS_LINKER)], fetch), platform)


def _set_up(gcc: Gcc) -> None:
    from wheelweld.building.builders.sysroot import cxx_runtime  # pyelftools is slow to import

    gcc.programs.mkdir()
    for program in gcc.root.glob(f"bin/{gcc.triplet}-*"):
        plain_name = program.name.removeprefix(f"{gcc.triplet}-")
        (gcc.programs / plain_name).symlink_to(f"../bin/{program.name}")
    if gcc.platform != host_platform():
        install_script(_CROSS_LINKER, gcc.root / "bin" / f"{gcc.triplet}-ld")

    # Its RPATH would lead into the cache. `cxx_runtime` leaves code that nothing refers to.
    specs = _OWN_RPATH.sub("", (gcc.own_libraries / "specs").read_text(encoding="utf-8"))
    specs = specs.replace("*link:\n", "*link:\n%{!r:--gc-sections} ")
    write_text(gcc.own_libraries / "specs", specs)
    tag = f"manylinux_{GLIBC[0]}_{GLIBC[1]}_{gcc.platform.machine}"
    cxx_runtime.restrict(gcc.own_libraries, gcc.programs, tag)
    remove_tree(gcc.sysroot / "usr/lib64/locale")  # 200 MB that no build reads
