"""Loading the libraries that a module links, ahead of it.

A loaded library satisfies a dependency on its name, wherever its file is. cuda-pathfinder cannot
serve here: it looks for no particular major, and finds a library only by loading it.
"""

import ctypes
import os
import struct
import sys

from . import (
    LIBRARY_FOLDERS,
    first_with,
    in_site,
    on_import_path,
    pointing_to_report,
    wheel_folders,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from . import CudaBuild

_PT_LOAD, _PT_DYNAMIC, _DT_NEEDED, _DT_STRTAB = 1, 2, 1, 5


def load_for_module(build: "CudaBuild", site: str, stem: str, module: str) -> "list[str]":
    """Returns the toolkit's libraries that are nowhere to be found."""
    located = {name: locate(name, build) for name in build.toolkit_libraries.get(stem, ())}
    paths = [*located.values()]
    paths += [_moved(site, path, build) for path in build.foreign_libraries.get(stem, ())]
    paths += [in_site(site, path) for path in build.libraries.get(stem, ())]
    missing = [name for name, path in located.items() if not path]
    for path in filter(None, paths):
        try:
            _load(path, build.major)
        except OSError as error:
            # A package's libraries are for what it may open later, which then fails by itself.
            soname = os.path.basename(path).replace(f".{build.label}.", ".", 1)
            soname = soname.replace(f".{build.major_label}.", ".", 1)
            if stem.endswith("/__init__") and not _would_stand_in(soname):
                continue
            if any(name in str(error) for name in missing):
                from ._advice import missing_libraries

                raise missing_libraries(build, module, missing) from error
            message = pointing_to_report(f"{module} needs {path}: {error}.")
            raise ImportError(message, name=module) from error
    return missing


def locate(name: str, build: "CudaBuild") -> "str | None":
    """The path of a library of NVIDIA's, or its bare name if the system finds it. Loads nothing."""
    if _is_loaded(name):
        return name
    own_folder, major = build.add_on_folders.get(name), build.major
    return (
        first_with(name, on_import_path(*own_folder.split("/")) if own_folder else ())
        or first_with(name, wheel_folders(major))
        or _on_system_path(name)
        or first_with(name, _toolkit_folders(major))
    )


def _toolkit_folders(major: int) -> "Iterator[str]":
    roots = [os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME")]
    if sys.platform == "win32":
        roots += [os.path.join(sys.prefix, "Library")]  # conda
        roots += [root for key, root in os.environ.items() if key.startswith(f"CUDA_PATH_V{major}")]
    else:
        roots += [sys.prefix, f"/usr/local/cuda-{major}", "/usr/local/cuda"]
    return (os.path.join(root, sub) for root in roots if root for sub in LIBRARY_FOLDERS)


def _moved(site: str, path: str, build: "CudaBuild") -> "str | None":
    """Where another merged wheel has this build's copy of `path`, if that has moved."""
    if os.path.exists(in_site(site, path)):
        return None
    parts = path.split("/")
    for at, part in enumerate(parts):
        stem, dot, suffix = part.partition(".")
        for label in (build.label, build.major_label):
            labelled = f"{stem}.{label}{dot}{suffix}"
            candidate = os.path.join(site, *parts[:at], labelled, *parts[at + 1 :])
            if os.path.exists(candidate):
                return candidate
    return None


def _load(path: str, major: int) -> None:
    folder, name = os.path.split(path)
    _open(path, major)
    if folder and name.startswith(("libnvrtc.", "nvrtc64_")):
        # NVRTC opens these by name when it first compiles, and not every release has an RPATH.
        for other in sorted(os.listdir(folder)):
            if "nvrtc-builtins" in other and ".alt" not in other and f"{major}" in other:
                _open(os.path.join(folder, other), major)


def _would_stand_in(name: str) -> bool:
    """Whether another library of this name would be used. One that is loaded always would have."""
    return not _is_loaded(name) and _on_system_path(name) is not None


if sys.platform == "win32":

    def _is_loaded(name: str) -> bool:
        return bool(ctypes.WinDLL("kernel32").GetModuleHandleW(name))

    def _on_system_path(name: str) -> "str | None":
        return first_with(name, filter(None, os.environ.get("PATH", "").split(os.pathsep)))

    def _open(path: str, major: int) -> None:
        """A DLL's own dependencies are looked for beside it, and in NVIDIA's other wheels."""
        folders = map(os.path.abspath, filter(os.path.isdir, wheel_folders(major)))
        added = [os.add_dll_directory(folder) for folder in folders]
        try:
            ctypes.CDLL(path)
        finally:
            for folder in added:
                folder.close()

else:

    def _is_loaded(name: str) -> bool:
        return _why_not_loaded(name) is None

    def _on_system_path(name: str) -> "str | None":
        """glibc names a library only if it misses it."""
        return None if name in (_why_not_loaded(name) or "") else name

    def _why_not_loaded(name: str) -> "str | None":
        try:
            ctypes.CDLL(name, os.RTLD_NOLOAD)
        except OSError as error:
            return str(error)
        return None

    def _needed_by(path: str) -> "list[str]":
        """The DT_NEEDED entries of one of NVIDIA's libraries, which are all 64-bit ELF files."""
        with open(path, "rb") as file:

            def read(offset: int, size: int) -> bytes:
                left = os.fstat(file.fileno()).st_size - offset
                is_inside = offset >= 0 and left > 0
                return os.pread(file.fileno(), min(size, left), offset) if is_inside else b""

            try:
                start, count = struct.unpack("<32xQ16xH", read(0, 58))
                segments = list(struct.iter_unpack("<L4xQQ8xQ16x", read(start, 56 * count)))
                (table,) = (read(at, size) for kind, at, _, size in segments if kind == _PT_DYNAMIC)
                entries = list(struct.iter_unpack("<qQ", table))
                address = dict(entries)[_DT_STRTAB]
                strings = next(
                    at + address - first
                    for kind, at, first, size in segments
                    if kind == _PT_LOAD and first <= address < first + size
                )
            except (struct.error, ValueError, KeyError, StopIteration, OverflowError):
                return []  # the loader will say what is wrong with it
            names = (read(strings + at, 256) for tag, at in entries if tag == _DT_NEEDED)
            return [os.fsdecode(name.partition(b"\0")[0]) for name in names]

    def _open(path: str, major: int) -> None:
        """One toolkit library may need another that its RPATH does not reach."""
        folders = list(wheel_folders(major))
        if os.path.dirname(path) in map(os.path.abspath, folders):
            # Its RUNPATH ranks below LD_LIBRARY_PATH, where an older toolkit may be.
            for name in _needed_by(path):
                if not _is_loaded(name) and (found := first_with(name, folders)):
                    _open(found, major)
        try:
            ctypes.CDLL(path, sys.getdlopenflags())
        except OSError as error:
            needed = str(error).partition(": cannot open shared object")[0]
            found = first_with(needed, [*folders, *_toolkit_folders(major)])
            if not found or "/" in needed:
                raise
            _open(found, major)
            if not _is_loaded(needed):  # its SONAME is another, so trying again would not help
                raise
            _open(path, major)
