"""The names by which Python finds an extension module: its suffix, and its init function."""

import re
from collections import defaultdict
from collections.abc import Iterator

from packaging.tags import Tag

from wheelweld.checking.archive import Archive
from wheelweld.checking.binaries import Binary
from wheelweld.checking.views import View

DLL_OF_ONE_PYTHON = re.compile(r"python(3\d+t?)\.dll", re.IGNORECASE)

_MODULE = re.compile(
    r"(?P<module>(?:.*/)?\w+)"
    r"(?:\.abi3t?|\.(?:cpython-|cp)(?P<python>\d+t?)m?(?:-(?P<system>[\w-]+))?)?"
    r"\.(?P<kind>so|pyd)"
)
_ONE_PYTHON = re.compile(r"cp(\d+t?)m?")
_LINUX_MACHINE = re.compile(r"linux\w*_(x86_64|aarch64)$")


def init_functions(path: str) -> list[str]:
    """The functions that Python looks for in the file at `path`. Any one of them will do."""
    *folders, file = path.split("/")
    name = file.partition(".")[0]
    if name == "__init__" and folders:
        name = folders[-1]
    if name.isascii():
        return [f"PyInit_{name}", f"PyModExport_{name}"]
    name = name.encode("punycode").decode().replace("-", "_")
    return [f"PyInitU_{name}", f"PyModExportU_{name}"]


def misnamed_modules(archive: Archive, view: View) -> Iterator[tuple[str, str]]:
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


def foreign_python_dll(archive: Archive, member: str, binary: Binary) -> str | None:
    """The DLL of another Python than the module's suffix, or else its wheel, is for."""
    name = _MODULE.fullmatch(member)
    if not (name and binary.is_module):
        return None
    tagged = {one[1] for tag in archive.tags if (one := _ONE_PYTHON.fullmatch(tag.abi))}
    pythons = {name["python"]} if name["python"] else tagged
    linked = filter(None, map(DLL_OF_ONE_PYTHON.fullmatch, binary.needed))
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
