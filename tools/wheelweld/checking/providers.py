"""Whether a library that another wheel holds will be found by the binary that needs it."""

import posixpath
import re

from wheelweld.checking import known_names
from wheelweld.checking.archive import Archive, installed_path, parents_of
from wheelweld.checking.loader import ADDS_DLL_FOLDER, LOADS_BY_PATH, Load, python_loads
from wheelweld.checking.requirements import loads_libraries_of
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View, Wheel
from wheelweld.cuda.libraries import Kind, outside_library

_TORCH = (Kind.TORCH, Kind.TORCH_CUDA)
_CALLS_PATHFINDER = re.compile(r"load_nvidia_dynamic_lib")


def reaches(subject: Subject, view: View, load: Load, name: str, provider: Wheel) -> bool:
    """Whether `load` gets the library `name`, which `provider` has."""
    archive = subject.archive
    projects = {*subject.unread_requirements, *(one.archive.name for one in subject.providers)}
    return (
        _is_on_search_path(view, load, name, provider)
        or _is_loaded_with_cuda(subject, view, load, name)
        or is_stamped_with(archive, name)
        or python_loads(archive, view, name)
        or any(loads_libraries_of(archive, view, project) for project in projects)
        or _is_loaded_by_provider(subject, view, name, provider)
        or (load.binaries[load.root].windows and _has_folder_added(subject, view, name, provider))
    )


def _is_on_search_path(view: View, load: Load, name: str, provider: Wheel) -> bool:
    theirs = provider.view_for(view.variant)
    members = theirs.named(name)
    # A merged provider has a file at one path, and its users' selectors know it by another.
    paths = [path for path, member in theirs.files.items() if member in members]
    paths += filter(None, map(installed_path, members))
    return any((posixpath.dirname(path) or ".") in load.searched[name] for path in paths)


def _is_loaded_with_cuda(subject: Subject, view: View, load: Load, name: str) -> bool:
    """torch is imported ahead of its extensions, and loads its own libraries and NVIDIA's."""
    if not outside_library(name):
        return False
    linked = filter(None, (outside_library(needed) for _, needed in load.outside))
    return (
        any(library.kind in _TORCH for library in linked)
        or _imports(subject, view, known_names.TORCH_PROJECT)
        or view.has_code(subject.archive, _CALLS_PATHFINDER, "")
    )


def is_stamped_with(archive: Archive, name: str) -> bool:
    """The selector loads NVIDIA's libraries that a build's stamp lists."""
    documents = (m for m in archive.members if m.startswith(f"{archive.dist_info}/wheelweld"))
    return any(re.search(f'["/]{re.escape(name)}": "[^"/]+"', archive.text(m)) for m in documents)


def _is_loaded_by_provider(subject: Subject, view: View, name: str, provider: Wheel) -> bool:
    """Whether the provider's code runs first, and may load the library or add its folder."""
    archive, theirs = provider.archive, provider.view_for(view.variant)
    runs_first = any(path.endswith(".pth") for path in theirs.files) or any(
        _imports(subject, view, package) for package in _packages_of(theirs)
    )
    return runs_first and (
        theirs.has_code(archive, LOADS_BY_PATH, "")
        or theirs.has_code(archive, ADDS_DLL_FOLDER, "")
        or name.lower() in archive.linked_names
    )


def _has_folder_added(subject: Subject, view: View, name: str, provider: Wheel) -> bool:
    """The code has to name the provider: delvewheel's patch adds only the wheel's own folder."""
    theirs = provider.view_for(view.variant)
    tops = {(installed_path(member) or member).partition("/")[0] for member in theirs.named(name)}
    names = tops | _packages_of(theirs)
    return any(view.has_code(subject.archive, ADDS_DLL_FOLDER, mention) for mention in names)


def _packages_of(view: View) -> set[str]:
    """The last part of the name of each outermost package: `core`, for cuda/core/."""
    packages = {posixpath.dirname(path) for path in view.files if path.endswith("/__init__.py")}
    return {posixpath.basename(one) for one in packages if packages.isdisjoint(parents_of(one))}


def _imports(subject: Subject, view: View, package: str) -> bool:
    statement = re.compile(rf"^[ \t]*(?:from|import)\b[^#\n]*\b{re.escape(package)}\b", re.M)
    return view.has_code(subject.archive, statement, package)
