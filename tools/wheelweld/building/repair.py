"""Bundling the libraries that a wheel needs, with auditwheel or delvewheel."""

import io
import os
import re
import sys
import zipfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from wheelweld import process
from wheelweld.building import archives, msvc_runtime
from wheelweld.building.builder import NativeCodeError
from wheelweld.cuda import libraries as provided
from wheelweld.environments import programs
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import WheelweldError

# auditwheel's warning. Its last line may blame the binary's symbol versions instead.
NEEDS_NEWER_PROCESSOR = re.compile(
    r"(?m)ELF file \w*\(?'(.+?)'\)? requires '(\w+)' instruction set, not in '\w+'\s*$"
)
FOR_EVERY_PROCESSOR = "use a build of it for every x86_64 processor, or waive native-code"


def repair_wheel(
    wheel: Path,
    output_dir: Path,
    *,
    library_dirs: Sequence[Path] = (),
    siblings: Sequence[Path] = (),
    exclude: Sequence[str] = (),
    sysroot_dirs: Sequence[Path] = (),
    allow_native: bool = False,
) -> Path:
    """Write the repaired `wheel` into `output_dir`, or raise and write nothing.

    The wheel's own platform picks the tool, so a Windows wheel can be repaired on Linux.
    `library_dirs` are searched for what has to be bundled. The libraries in the wheels
    `siblings` are not bundled, since those wheels get installed too. Nor are those in `exclude`.
    On Linux, `sysroot_dirs` are searched in place of this machine's folders. Unless `allow_native`,
    a binary that says it needs x86-64-v2 or later is refused.
    """
    platform = _platform_of(wheel)
    if platform == "any":
        return archives.repack_wheel(wheel, output_dir)
    for_windows = platform.startswith("win")
    auditwheel = partial(_auditwheel, sysroot_dirs=sysroot_dirs, allow_native=allow_native)
    repair = _delvewheel if for_windows else auditwheel
    folders = [str(folder.resolve()) for folder in library_dirs]
    with scratch_folder() as scratch:
        try:
            repair(wheel.resolve(), scratch, folders, [*provided.libraries_in(siblings), *exclude])
        except process.CommandError as error:
            if found := NEEDS_NEWER_PROCESSOR.search(error.output):
                binary, level = os.path.basename(found[1]), found[2]
                cause = f"{wheel.name} would hold {binary}, which runs only on {level} processors"
                raise NativeCodeError(cause, fix=FOR_EVERY_PROCESSOR) from error
            variable = "PATH" if for_windows else "LD_LIBRARY_PATH"
            raise WheelweldError(
                f"cannot repair {wheel.name}:\n{process.tail(error.output, lines=1)}",
                fix=f"if a library was not found, put its folder on {variable}",
            ) from error
        (repaired,) = scratch.glob("*.whl")
        return finish_repair(repaired, output_dir)


def finish_repair(wheel: Path, output_dir: Path) -> Path:
    """Do what the repair tools leave undone, whichever command has repaired `wheel`."""
    with zipfile.ZipFile(wheel) as archive:
        forbidden = provided.bundled_by_repair(archive.namelist())
    if forbidden:
        raise WheelweldError(
            f"the repair of {wheel.name} bundled {', '.join(forbidden)}, "
            "which the driver, the CUDA toolkit or torch provides",
            fix="add --exclude for each to repair-wheel-command, or remove that setting",
        )
    msvc_runtime.require_new_enough(wheel)
    return archives.repack_wheel(wheel, output_dir, _without_foreign_search_paths)


def auditwheel_arguments(exclude: Iterable[str], *, allow_native: bool) -> list[str]:
    command = ["repair", "--disable-isa-ext-check"] if allow_native else ["repair"]
    return [*command, *(f"--exclude={name}" for name in (*provided.LINUX_PATTERNS, *exclude))]


def _platform_of(wheel: Path) -> str:
    try:
        *_, tags = parse_wheel_filename(wheel.name)
        zipfile.ZipFile(wheel).close()
    except (InvalidWheelFilename, zipfile.BadZipFile) as error:
        raise WheelweldError(f"is not a wheel: {error}", file=wheel) from error
    platform = min(tag.platform for tag in tags)
    if platform == "any" or platform.startswith("win"):
        return platform
    if "linux" not in platform or sys.platform != "linux":
        raise WheelweldError(
            f"a wheel for {platform} cannot be repaired on this machine",
            file=wheel,
            fix="repair Linux wheels on Linux, and Windows wheels on either",
        )
    return platform


def _auditwheel(
    wheel: Path,
    output_dir: Path,
    folders: list[str],
    exclude: list[str],
    sysroot_dirs: Sequence[Path],
    allow_native: bool,
) -> None:
    programs.patchelf()
    inherited = [
        os.path.abspath(folder)  # auditwheel ignores a relative one
        for variable in ("AUDITWHEEL_LD_LIBRARY_PATH", "LD_LIBRARY_PATH")
        for folder in os.environ.get(variable, "").split(os.pathsep)
        if folder
    ]
    command = [*programs.module_command("auditwheel", extra="repair")]
    command += auditwheel_arguments(exclude, allow_native=allow_native)
    command += [f"--wheel-dir={output_dir}", str(wheel)]
    env = {
        "PATH": programs.search_path(),
        "AUDITWHEEL_LD_LIBRARY_PATH": os.pathsep.join(folders + inherited),
    }
    if sysroot_dirs:
        command.append(f"--ldpaths={os.pathsep.join(map(str, sysroot_dirs))}")
        env |= {"AUDITWHEEL_LD_LIBRARY_PATH": os.pathsep.join(folders), "LD_LIBRARY_PATH": ""}
    process.run(command, env=os.environ | env)


def _delvewheel(wheel: Path, output_dir: Path, folders: list[str], exclude: list[str]) -> None:
    with zipfile.ZipFile(wheel) as archive:
        namespaces = _namespace_packages(archive.namelist())
    runtime = output_dir / "runtime"
    msvc_runtime.gather_newest(folders, _platform_of(wheel), runtime)
    lists = {
        "--add-path": [str(runtime), *folders],
        "--exclude": [*provided.WINDOWS_PATTERNS, *exclude],
        "--namespace-pkg": namespaces,
    }
    command = [*programs.module_command("delvewheel", extra="repair"), "repair"]
    # A DLL that the package ships stays where it is, and what that DLL needs is bundled too.
    command += ["--ignore-existing", "--analyze-existing", "--with-mangle"]
    command += [f"{flag}={os.pathsep.join(values)}" for flag, values in lists.items() if values]
    command += [f"--wheel-dir={output_dir}", str(wheel)]
    # Without a date, delvewheel writes its command line, paths and all, into the wheel.
    process.run(command, env=os.environ | archives.REPRODUCIBLE)


def _namespace_packages(members: Iterable[str]) -> list[str]:
    """The folders that delvewheel would otherwise turn into packages with an `__init__.py`."""
    paths = [_installed_path(member) for member in members]
    regular = {path.parent for path in paths if path.name == "__init__.py"}
    folders = {folder for path in paths for folder in path.parents if folder.parts}
    compiled = {path.parent for path in paths if path.match("__init__.*pyd")}
    return sorted(
        ".".join(folder.parts)
        for folder in folders
        if all(part.isidentifier() for part in folder.parts)
        and (regular | compiled).isdisjoint([folder, *folder.parents])
    )


def _installed_path(member: str) -> PurePosixPath:
    parts = PurePosixPath(member).parts
    moved = len(parts) > 2 and parts[0].endswith(".data") and parts[1] in ("platlib", "purelib")
    return PurePosixPath(*parts[2:] if moved else parts)


def _without_foreign_search_paths(content: bytes) -> bytes:
    """An ELF file with only the RPATH entries that start at `$ORIGIN`; anything else as it is.

    auditwheel cleans only the files for which it bundles something.
    """
    if not content.startswith(b"\x7fELF"):
        return content
    is_runpath, entries = _search_path(content)
    relative = [entry for entry in entries if entry.startswith(("$ORIGIN", "${ORIGIN}"))]
    if relative == entries:
        return content
    change = ["--set-rpath", ":".join(relative)] if relative else ["--remove-rpath"]
    if relative and not is_runpath:
        change.append("--force-rpath")
    with scratch_folder() as scratch:
        binary = scratch / "binary"
        binary.write_bytes(content)
        process.run([programs.patchelf(), *change, binary])
        return binary.read_bytes()


def _search_path(elf: bytes) -> tuple[bool, list[str]]:
    """Whether the file has a RUNPATH, which outranks an RPATH, and the entries that count."""
    found: dict[str, list[str]] = {}
    for section in ELFFile(io.BytesIO(elf)).iter_sections("SHT_DYNAMIC"):
        assert isinstance(section, DynamicSection)
        for kind in ("rpath", "runpath"):
            for tag in section.iter_tags(f"DT_{kind.upper()}"):
                found[kind] = getattr(tag, kind).split(":")
    return "runpath" in found, found.get("runpath", found.get("rpath", []))


if __name__ == "__main__":  # cibuildwheel's repair command on Windows: WHEEL DIR [SIBLING ...]
    _wheel, _output_dir, *_siblings = map(Path, sys.argv[1:])
    try:
        repair_wheel(_wheel, _output_dir, siblings=_siblings)
    except WheelweldError as _error:
        sys.exit(f"error: {_error}")
