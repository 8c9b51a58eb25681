"""Every binary must be one that the machines and Pythons of the wheel's tags can load."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from packaging.tags import Tag

from wheelweld.checking import known_names, system
from wheelweld.checking.archive import Archive
from wheelweld.checking.binaries import Binary
from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.loader import Load
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View

_EXTENSION_MODULE = re.compile(r"\.(?:cpython-[^./]+|abi3t?)\.so$|\.pyd$")
_IMPORTABLE = re.compile(r"(?!\d)\w+(?:\.cpython-[^./]+|\.abi3t?|\.cp\d+t?-\w+)?\.(?:so|pyd)")
_IMPORTS_BY_PATH = re.compile(r"spec_from_file_location|ExtensionFileLoader")
_MAKES_A_MODULE = {"PyModule_Create2", "PyModuleDef_Init"}
_RETAG = "build it with the wheel's Python, or correct the wheel's tags"

_DLL_OF_ONE_PYTHON = re.compile(r"python(3\d+t?)\.dll", re.IGNORECASE)

_MODULE = re.compile(
    r"(?P<module>(?:.*/)?\w+)"
    r"(?:\.abi3t?|\.(?:cpython-|cp)(?P<python>\d+t?)m?(?:-(?P<system>[\w-]+))?)?"
    r"\.(?P<kind>so|pyd)"
)
_ONE_PYTHON = re.compile(r"cp(\d+t?)m?")
_LINUX_MACHINE = re.compile(r"linux\w*_(x86_64|aarch64)$")

_FOR_ONE_PYTHON = re.compile(r"\.(?:cpython-|cp)\d+[^/]*$")
_ONE_PYTHON_FIX = "or build a wheel for each Python"


def bad_binaries(subject: Subject) -> Iterator[Finding]:
    archive, fix = subject.archive, "build it again, for the wheel's platform"
    if any(platform.startswith(("macosx", "ios", "pyodide")) for platform in archive.platforms):
        return
    misnamed = dict(m for view in subject.wheel.views for m in _misnamed_modules(archive, view))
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
        elif binary and (dll := _foreign_python_dll(archive, member, binary)):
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


def native_code(subject: Subject) -> Iterator[Finding]:
    if all(platform.startswith("linux_") for platform in subject.archive.platforms):
        return  # which promises nothing about other machines
    for member, binary in subject.binaries():
        if binary.is_native:
            message = "was compiled with -march=native, for the build machine's processor alone"
            fix = "take that flag out of the build, or name a processor that all users have"
            yield Finding(Code.NATIVE_CODE, member, message, fix)
        elif binary.x86_64_level > 1 and _is_for_x86_64(subject):
            message = f"says that it runs only on x86-64-v{binary.x86_64_level} processors"
            fix = "use a build of it for every x86_64 processor"
            yield Finding(Code.NATIVE_CODE, member, message, fix)


def _is_for_x86_64(subject: Subject) -> bool:
    """In any other wheel such a binary is data."""
    return any(platform.endswith("_x86_64") for platform in subject.archive.platforms)


def missing_inits(subject: Subject) -> Iterator[Finding]:
    for view in subject.wheel.views:
        for path, member in view.files.items():
            name = posixpath.basename(path)
            if (
                (binary := subject.archive.binary(member))
                and _IMPORTABLE.fullmatch(name)
                and binary.exports.isdisjoint(wanted := _init_functions(path))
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


def _init_functions(path: str) -> list[str]:
    """The functions that Python looks for in the file at `path`. Any one of them will do."""
    *folders, file = path.split("/")
    name = file.partition(".")[0]
    if name == "__init__" and folders:
        name = folders[-1]
    if name.isascii():
        return [f"PyInit_{name}", f"PyModExport_{name}"]
    name = name.encode("punycode").decode().replace("-", "_")
    return [f"PyInitU_{name}", f"PyModExportU_{name}"]


def _misnamed_modules(archive: Archive, view: View) -> Iterator[tuple[str, str]]:
    """Each member, and why, of the modules that have no file for one of the wheel's tags."""
    modules: dict[str, list[re.Match[str]]] = defaultdict(list)
    for path, member in view.files.items():
        if (
            (name := _MODULE.fullmatch(path))
            and (file := archive.binary(member))
            and file.is_module
        ):
            modules[name["module"]].append(name)
    carried = {name["python"] for names in modules.values() for name in names} - {None}
    for tag in sorted(archive.tags, key=str):
        if not tag.interpreter.startswith(("cp", "py")):
            continue
        pythons = _pythons_for(tag, carried, archive)
        for names in modules.values():
            if not any(name["python"] in {None, *pythons} and _fits(name, tag) for name in names):
                why = f"has a suffix that not every Python which installs a {tag} wheel imports"
                yield from ((view.files[name.string], why) for name in names)


def _foreign_python_dll(archive: Archive, member: str, binary: Binary) -> str | None:
    """The DLL of another Python than the module's suffix, or else its wheel, is for."""
    name = _MODULE.fullmatch(member)
    if not (name and binary.is_module):
        return None
    tagged = {one[1] for tag in archive.tags if (one := _ONE_PYTHON.fullmatch(tag.abi))}
    pythons = {name["python"]} if name["python"] else tagged
    linked = filter(None, map(_DLL_OF_ONE_PYTHON.fullmatch, binary.needed))
    return next((dll[0] for dll in linked if pythons and dll[1].lower() not in pythons), None)


def _pythons_for(tag: Tag, carried: set[str], archive: Archive) -> set[str]:
    """The Pythons, of those `carried`, whose own modules will do under `tag`."""
    if one := _ONE_PYTHON.fullmatch(tag.interpreter if tag.abi == "none" else tag.abi):
        return {one[1]}
    # The tag is for many Pythons. No tag can name just those that a wheel has a module for.
    required = {f"3{minor}" for minor in archive.python_minors}
    return carried if len(carried) > 1 or required == carried else set()


def _fits(name: re.Match[str], tag: Tag) -> bool:
    system = name["system"]
    if tag.platform.startswith("win"):
        return name["kind"] == "pyd" and system in (None, tag.platform)
    machine = _LINUX_MACHINE.search(tag.platform)
    return not machine or (name["kind"] == "so" and (not system or system.startswith(machine[1])))


def unstable_abi(subject: Subject) -> Iterator[Finding]:
    oldest = _oldest_python(subject.archive)
    if oldest is None:
        return
    used: dict[str, set[str]] = {}
    for _, load in subject.loads:
        if load.binaries[load.root].is_module and not _FOR_ONE_PYTHON.search(load.root):
            for member, binary in load.binaries.items():
                used[member] = _python_symbols(binary, load)
                for dll in filter(_DLL_OF_ONE_PYTHON.fullmatch, binary.needed):
                    message = f"links {dll}, which only one Python has"
                    fix = f"define Py_LIMITED_API and link python3.dll, {_ONE_PYTHON_FIX}"
                    yield Finding(Code.UNSTABLE_ABI, member, message, fix)

    # The modules share their compiler flags, and so the cause.
    symbols, since = set().union(*used.values()), _stable_since()
    limit = f"compile with Py_LIMITED_API=0x03{oldest:02x}0000"
    if never := symbols - since.keys():
        message = f"uses what no stable ABI has: {some(sorted(never), 8)}"
        for member in (member for member in used if used[member] & never):
            yield Finding(Code.UNSTABLE_ABI, member, message, f"{limit}, {_ONE_PYTHON_FIX}")
    if later := {symbol for symbol in symbols if since.get(symbol, 0) > oldest}:
        message = f"uses what the stable ABI of Python 3.{oldest} lacks: {some(sorted(later), 8)}"
        fix = f"{limit}, or tag the wheel cp3{max(since[symbol] for symbol in later)}-abi3"
        for member in (member for member in used if used[member] & later):
            yield Finding(Code.UNSTABLE_ABI, member, message, fix)


def _python_symbols(binary: Binary, load: Load) -> set[str]:
    return {
        symbol
        for symbol, library in binary.imports
        if known_names.matches(symbol, known_names.PYTHON_SYMBOLS)
        and (library is None or library.lower().startswith("python3"))
        and not load.exports(symbol)
    }


def _oldest_python(archive: Archive) -> int | None:
    """The minor version from which an abi3 wheel installs. None for any other wheel."""
    tagged = [
        int(minor[1])
        for tag in archive.tags
        if tag.abi.startswith("abi3") and (minor := re.fullmatch(r"cp3(\d+)", tag.interpreter))
    ]
    return max(min(tagged), min(archive.python_minors, default=0)) if tagged else None


@cache
def _stable_since() -> dict[str, int]:
    from abi3info import DATAS, FUNCTIONS

    return {
        symbol.name: member.added.minor
        for table in (DATAS, FUNCTIONS)
        for symbol, member in table.items()
    }
