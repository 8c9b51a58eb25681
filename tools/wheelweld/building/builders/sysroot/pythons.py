"""conda-forge's Pythons: one to build for a target with, and one to import its wheels in."""

import shlex
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wheelweld import process
from wheelweld.building.builders.sysroot.gcc import Gcc, provide_gcc
from wheelweld.config.platforms import Platform, host_platform
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.cuda import pins
from wheelweld.cuda.conda_forge import install_pinned
from wheelweld.environments import programs
from wheelweld.environments.pythons import Python, find_python
from wheelweld.files import write_text

# For setuptools. conda's own lead to the headers and libraries of its prefix. Up to Python 3.11,
# OPT is where -fwrapv is, without which signed overflow would not be as in any other build.
_BUILD_SETTINGS = """
build_time_vars.update(
    CC="gcc -pthread",
    CXX="g++ -pthread",
    CFLAGS="{BASECFLAGS} {OPT} -O3".format_map(build_time_vars),
    CPPFLAGS="",
    LDFLAGS="",
    LDSHARED="gcc -pthread -shared",
    LDCXXSHARED="g++ -pthread -shared",
    BLDSHARED="gcc -pthread -shared",
    AR="ar",
)
"""
_CXX_RUNTIME = ("libgcc_s.so.1", "libstdc++.so.6")
# A library with a RUNPATH would look past the interpreter's folder, and find this machine's.
_PRELOADED = (
    *_CXX_RUNTIME,
    "librt.so.1",
    "libresolv.so.2",
    "libanl.so.1",
    "libmvec.so.1",
    "libz.so.1",
)
_PRELOAD = """
import ctypes

for library in {!r}:
    ctypes.CDLL(library)
"""
# A build script picks its flags and sources by this.
_TARGET_MACHINE = """
import os
import platform

if "_PYTHON_HOST_PLATFORM" in os.environ:
    platform.machine = lambda: os.environ["_PYTHON_HOST_PLATFORM"].partition("-")[2]
"""


@dataclass(frozen=True)
class Prefix:
    root: Path
    version: str  # 3.13 or 3.14t

    @property
    def executable(self) -> Path:
        return self.root / f"bin/python{self.version}"

    @property
    def stdlib(self) -> Path:
        return self.root / f"lib/python{self.version}"

    @property
    def build_settings(self) -> Path:
        """The module that `sysconfig` reads."""
        return next(self.stdlib.glob("_sysconfigdata_*-linux-gnu.py"))

    @property
    def python(self) -> Python:
        return find_python(str(self.executable))


def provide_python(target: Target, progress: Progress) -> Prefix:
    name = pins.python_set(target.platform.name, target.python)
    packages = pins.pinned_sets()[name]

    def fetch(draft: Path, final: Path) -> None:
        with progress.task(f"fetch Python {target.python} for {target.platform.name}"):
            install_pinned(packages, draft, final)
        file = Prefix(draft, target.python).build_settings
        write_text(file, file.read_text(encoding="utf-8") + _BUILD_SETTINGS)

    return Prefix(pins.cached(name, [packages, _BUILD_SETTINGS], fetch), target.python)


def cross_python(own: Prefix, target: Prefix) -> Prefix:
    """This machine's Python with the target's headers, where every build backend looks for them.

    It has the target's build settings too, for `_PYTHON_SYSCONFIGDATA_NAME` to choose.
    """

    def make(draft: Path, final: Path) -> None:
        prefix = _overlay(own, draft)
        (draft / "include").symlink_to(target.root / "include")
        _link_into(prefix.stdlib, [target.build_settings])
        write_text(prefix.stdlib / "sitecustomize.py", _TARGET_MACHINE)

    name = f"python{own.version}-cross"
    return Prefix(pins.cached(name, [own.root, target.root], make), own.version)


def oldest_system_python(target: Target, progress: Progress) -> Python | None:
    """The target's Python on the sysroot's glibc. None if that takes a QEMU, and there is none."""
    is_foreign = target.platform != host_platform()
    qemu = find_qemu(target.platform) if is_foreign else None
    if is_foreign and not qemu:
        return None
    gcc = provide_gcc(target.platform, progress)
    source, runtime = provide_python(target, progress), _cxx_runtime(gcc, progress)

    def make(draft: Path, final: Path) -> None:
        prefix, glibc = _overlay(source, draft), gcc.sysroot / "lib64"
        # The interpreter's RPATH is its lib/.
        _link_into(draft / "lib", [*glibc.glob("*.so.*"), *(runtime / n for n in _CXX_RUNTIME)])
        preloaded = [str(final / "lib" / n) for n in _PRELOADED if (draft / "lib" / n).exists()]
        write_text(prefix.stdlib / "sitecustomize.py", _PRELOAD.format(preloaded))
        (loader,) = glibc.glob("ld-linux*")
        process.run([programs.patchelf(), "--set-interpreter", loader, prefix.executable])
        if qemu:  # as a script, it needs no help from the kernel to start
            real = prefix.executable.rename(draft / "bin/emulated").name
            command = f'{shlex.quote(qemu)} -0 "$0" {shlex.quote(str(final / "bin" / real))}'
            write_text(prefix.executable, f'#!/bin/sh\nexec {command} "$@"\n')
            prefix.executable.chmod(0o755)

    name = f"python{target.python}-{target.platform.name}-oldest"
    root = pins.cached(name, [source.root, gcc.root, runtime, qemu], make)
    return Prefix(root, target.python).python


def find_qemu(platform: Platform) -> str | None:
    name = f"qemu-{platform.machine}"
    return shutil.which(name) or shutil.which(f"{name}-static")


def _cxx_runtime(gcc: Gcc, progress: Progress) -> Path:
    """The folder of the oldest libstdc++ and libgcc that there are for its platform."""
    name = pins.runtime_set(gcc.platform.name)
    if not (packages := pins.pinned_sets().get(name)):
        return gcc.own_libraries

    def fetch(draft: Path, final: Path) -> None:
        with progress.task(f"fetch an old libstdc++ for {gcc.platform.name}"):
            install_pinned(packages, draft, final)

    return pins.cached(name, packages, fetch) / "lib"


def _overlay(source: Prefix, root: Path) -> Prefix:
    """A prefix of its own, made of links, to which libraries and modules can be added."""
    prefix = Prefix(root, source.version)
    prefix.executable.parent.mkdir()
    shutil.copy(source.executable, prefix.executable)
    prefix.stdlib.mkdir(parents=True)
    _link_into(prefix.stdlib, source.stdlib.iterdir())
    _link_into(root / "lib", (source.root / "lib").glob("*.so*"))
    return prefix


def _link_into(folder: Path, files: Iterable[Path]) -> None:
    for file in files:
        (folder / file.name).unlink(missing_ok=True)
        (folder / file.name).symlink_to(file)
