"""Every binary must be one that the machines and Pythons of the wheel's tags can load."""

import posixpath
import re
from collections.abc import Iterator

from wheelweld.checking import known_names, system
from wheelweld.checking.binaries import Binary
from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.module_names import foreign_python_dll, init_functions, misnamed_modules
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View

_EXTENSION_MODULE = re.compile(r"\.(?:cpython-[^./]+|abi3t?)\.so$|\.pyd$")
_IMPORTABLE = re.compile(r"(?!\d)\w+(?:\.cpython-[^./]+|\.abi3t?|\.cp\d+t?-\w+)?\.(?:so|pyd)")
_IMPORTS_BY_PATH = re.compile(r"spec_from_file_location|ExtensionFileLoader")
_MAKES_A_MODULE = {"PyModule_Create2", "PyModuleDef_Init"}
_RETAG = "build it with the wheel's Python, or correct the wheel's tags"


def bad_binaries(subject: Subject) -> Iterator[Finding]:
    archive, fix = subject.archive, "build it again, for the wheel's platform"
    if any(platform.startswith(("macosx", "ios", "pyodide")) for platform in archive.platforms):
        return
    misnamed = dict(m for view in subject.wheel.views for m in misnamed_modules(archive, view))
    for member in archive.members:
        binary = archive.binary(member)
        if why := archive.unreadable.get(member):
            yield Finding(Code.BAD_BINARY, member, f"cannot be loaded: {why}", fix)
        elif binary is None and _EXTENSION_MODULE.search(member):
            message = "is named as an extension module but is no shared library"
            yield Finding(Code.BAD_BINARY, member, message, fix)
        elif binary and _is_for_another_machine(member, binary, archive.platforms):
            message = f"is for {binary.machine}, and the wheel for {archive.platforms[0]}"
            yield Finding(Code.BAD_BINARY, member, message, fix)
        elif why := misnamed.get(member):
            yield Finding(Code.BAD_BINARY, member, why, _RETAG)
        elif binary and (dll := foreign_python_dll(archive, member, binary)):
            yield Finding(Code.BAD_BINARY, member, f"links {dll}, which is another Python", _RETAG)


def _is_for_another_machine(member: str, binary: Binary, platforms: list[str]) -> bool:
    if platforms == ["any"]:
        return binary.is_module
    # Windows runs the programs of other machines, and .NET assemblies name one that they ignore.
    if member.lower().endswith(".exe") or "mscoree.dll" in binary.needed:
        return False
    machines = {
        machine
        for ending, machine in known_names.MACHINES.items()
        if any(platform.endswith(ending) for platform in platforms)
    }
    return bool(machines) and binary.machine not in machines


def newer_systems(subject: Subject) -> Iterator[Finding]:
    platforms = subject.archive.platforms
    linux = {member: binary for member, binary in subject.binaries() if not binary.windows}
    for platform in platforms:
        if (libc := _foreign_c_library(platform)) is None:
            continue
        for member, binary in linux.items():
            for name in (name for name in binary.needed if known_names.matches(name, libc)):
                message = f"needs {name}, which is not the C library of {platform}"
                yield Finding(Code.NEWER_SYSTEM, member, message, "build it in that tag's image")

    # One cause, the build machine, gives each binary other versions: the wheel has the newest.
    needs = {
        member: {version for name, version in binary.versions if system.is_system_library(name)}
        for member, binary in linux.items()
    }
    every_need = set().union(*needs.values())
    platform = max(platforms, key=lambda tag: _count_beyond(tag, every_need))
    newest = some(system.beyond_tag(platform, every_need))
    message = f"needs up to {newest}, more than {platform} has"
    fix = "build it in that tag's image, or let `auditwheel repair` choose a newer tag"
    for member, versions in needs.items():
        if system.beyond_tag(platform, versions):
            yield Finding(Code.NEWER_SYSTEM, member, message, fix)


def _foreign_c_library(platform: str) -> tuple[str, ...] | None:
    if platform.startswith("manylinux"):
        return ("libc.musl-*",)
    return ("libc.so.6",) if platform.startswith("musllinux") else None


def _count_beyond(platform: str, versions: set[str]) -> int:
    return sum(bool(system.beyond_tag(platform, [version])) for version in versions)


def missing_inits(subject: Subject) -> Iterator[Finding]:
    for view in subject.wheel.views:
        for path, member in view.files.items():
            name = posixpath.basename(path)
            if (
                (binary := subject.archive.binary(member))
                and _IMPORTABLE.fullmatch(name)
                and binary.exports.isdisjoint(wanted := init_functions(path))
                and name.lower() not in subject.archive.linked_names
                and _is_meant_for_import(subject, view, name, binary)
            ):
                inits = sorted(name for name in binary.exports if name.startswith("PyInit"))
                instead = f", only {some(inits)}" if inits else ""
                yield Finding(
                    Code.MISSING_INIT,
                    member,
                    f"exports no {wanted[0]}{instead}, so it cannot be imported",
                    "give the file and its init function one name, and declare that PyMODINIT_FUNC",
                )


def _is_meant_for_import(subject: Subject, view: View, name: str, binary: Binary) -> bool:
    """A library that is opened by its path is often built, and so named, as an extension."""
    stem = name.partition(".")[0]
    is_tagged = _EXTENSION_MODULE.search(name) is not None
    if binary.is_module or any(item.symbol in _MAKES_A_MODULE for item in binary.imports):
        is_library = name.startswith("lib") and not is_tagged
        return not is_library and not view.has_code(subject.archive, _IMPORTS_BY_PATH, stem)
    quoted = re.compile(rf"""["'][\w./]*\b{stem}\b[\w.*-]*["']""")
    return is_tagged and not view.has_code(subject.archive, quoted, stem)
