"""A model of the Linux and Windows loaders, run over the files that one variant sees."""

import posixpath
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from wheelweld.checking.archive import Archive, installed_path
from wheelweld.checking.binaries import Binary
from wheelweld.checking.system import is_system_library
from wheelweld.checking.views import View

_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(?=/|$)")
ADDS_DLL_FOLDER = re.compile(r"add_dll_directory|AddDllDirectory|SetDllDirectory")
LOADS_BY_PATH = re.compile(r"CDLL|WinDLL|LoadLibrary|load_library|dlopen")


@dataclass
class Load:
    """What loading `root` brings in.

    `binaries` are the members loaded, `found` maps a needed name to the member that answered,
    and `outside` pairs a member with each name that it needs and the wheel did not supply.
    `searched` has the folders of site-packages in which such a name was looked for.
    """

    root: str
    binaries: dict[str, Binary]
    found: dict[str, str] = field(default_factory=dict)
    outside: list[tuple[str, str]] = field(default_factory=list)
    searched: dict[str, set[str]] = field(default_factory=dict)

    def exports(self, symbol: str) -> bool:
        return any(symbol in binary.exports for binary in self.binaries.values())


def loads_of(archive: Archive, view: View) -> Iterator[Load]:
    """One load for each module, and for each library or program that nothing else needs."""
    needed = archive.linked_names
    for path, member in view.files.items():
        binary = archive.binary(member)
        if binary and (binary.is_module or posixpath.basename(path).lower() not in needed):
            yield _load(archive, view, member, binary)


def from_origin(entry: str) -> bool:
    return _ORIGIN.match(entry) is not None


def resolve_origin(entry: str, path: str) -> str:
    """Where an `$ORIGIN` entry of the binary at `path` leads, relative to site-packages."""
    return posixpath.normpath(f"{posixpath.dirname(path) or '.'}/{_ORIGIN.sub('', entry, 1)}")


def _load(archive: Archive, view: View, root: str, binary: Binary) -> Load:
    load = Load(root, {root: binary})
    queue: deque[tuple[str, list[str]]] = deque([(root, [])])
    while queue:
        member, inherited = queue.popleft()
        binary, path = load.binaries[member], installed_path(member) or member
        entries = binary.runpath or binary.rpath
        own = [resolve_origin(entry, path) for entry in entries if from_origin(entry)]
        # An RPATH also serves the libraries further down. A RUNPATH does not, and shuts them out.
        folders, passed_on = (own, inherited) if binary.runpath else (own + inherited,) * 2
        for name in binary.needed:
            if name in load.found:
                continue
            if binary.windows:
                found = _find_dll(archive, view, root, name)
            else:
                found = _find_so(archive, view, path, folders, name)
            if found and (library := archive.binary(found)):
                load.found[name] = found
                if found not in load.binaries:
                    load.binaries[found] = library
                    queue.append((found, passed_on))
            else:
                load.outside.append((member, name))
                searched = [_folder_of(root) or "."] if binary.windows else folders
                load.searched.setdefault(name, set()).update(searched)
    return load


def _find_so(archive: Archive, view: View, path: str, folders: list[str], name: str) -> str | None:
    if "/" in name:
        return archive.installed.get(resolve_origin(name, path)) if from_origin(name) else None
    namesakes = view.named(name)
    if preloaded := [member for member in namesakes if member in view.preloaded]:
        return preloaded[0]
    for folder in folders:
        if member := archive.installed.get(posixpath.normpath(f"{folder}/{name}")):
            return member
    return next((member for member in namesakes if python_loads(archive, view, name)), None)


def _find_dll(archive: Archive, view: View, root: str, name: str) -> str | None:
    """Python has Windows look beside the module, then in the folders that code has added."""
    if is_system_library(name):
        return None
    home = posixpath.dirname(installed_path(root) or root)
    for member in sorted(view.named(name), key=lambda member: _folder_of(member) != home):
        folder = _folder_of(member)
        # delvewheel names its folder. Other code computes one in ways that cannot be followed.
        mention = folder if folder.endswith(".libs") else ""
        if (
            folder == home
            or view.has_code(archive, ADDS_DLL_FOLDER, mention)
            or python_loads(archive, view, name)
        ):
            return member
    return None


def _folder_of(member: str) -> str:
    return posixpath.dirname(installed_path(member) or member)


def python_loads(archive: Archive, view: View, name: str) -> bool:
    """Whether the package's code seems to load the library itself, before it is needed."""
    # Windows ignores case, so code may spell a DLL as it is imported, as it is stored, or neither.
    names = (name, name.lower(), *map(posixpath.basename, view.named(name)))
    return any(view.has_code(archive, LOADS_BY_PATH, n.partition(".")[0]) for n in names)
