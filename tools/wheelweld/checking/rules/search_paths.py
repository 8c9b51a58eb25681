"""Every search path must lead somewhere, and every needed library must be found."""

import posixpath
from collections.abc import Iterator

from wheelweld.checking import known_names, system
from wheelweld.checking.archive import installed_path, parents_of
from wheelweld.checking.findings import Code, Finding
from wheelweld.checking.loader import Load, from_origin, resolve_origin
from wheelweld.checking.requirements import loads_libraries_of, may_supply, squashed
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View, Wheel
from wheelweld.cuda.libraries import Kind, outside_library, without_repair_hash

_OR_PROVIDER = "if another wheel supplies it, pass that wheel with --against"
_ENVIRONMENTS_LIB = "../.."  # where wheels such as mkl install their libraries


def absolute_rpaths(subject: Subject) -> Iterator[Finding]:
    for member, binary in subject.binaries():
        for entry in binary.rpath + binary.runpath:
            if not from_origin(entry):
                what = "the build machine" if entry.startswith("/") else "the working directory"
                yield Finding(
                    Code.ABSOLUTE_RPATH,
                    member,
                    f"looks for libraries in '{entry}', which depends on {what}",
                    "use a path from $ORIGIN, or drop it with `patchelf --remove-rpath`",
                )


def dead_rpaths(subject: Subject) -> Iterator[Finding]:
    for view in subject.wheel.views:
        for member in view.members:
            for folder in _search_folders(subject, member):
                if not (
                    folder == _ENVIRONMENTS_LIB
                    or _is_ours(subject, view, folder)
                    or _is_theirs(subject, view, folder)
                ):
                    yield Finding(
                        Code.DEAD_RPATH,
                        member,
                        f"has a search path that leads to {folder}/, which no wheel makes",
                        f"correct the path or remove it; {_OR_PROVIDER}",
                    )


def missing_libraries(subject: Subject) -> Iterator[Finding]:
    for view, load in subject.loads:
        for member, name in load.outside:
            if _comes_from_elsewhere(subject, view, load, name):
                continue
            windows = load.binaries[member].windows
            if not (namesakes := view.named(name)):
                message = f"needs {name}, which is not in the wheel and not part of the system"
                fix = f"bundle it with `wheelweld build --repair`; {_OR_PROVIDER}"
            elif windows:
                message = f"needs {name}, but nothing tells Windows to look for {namesakes[0]}"
                fix = "repair with delvewheel, or call os.add_dll_directory before the import"
            else:
                message = f"needs {name}, but no search path leads to {namesakes[0]}"
                fix = "give it an RPATH from $ORIGIN to that folder"
            yield Finding(Code.MISSING_LIBRARY, member, message, fix)


def _search_folders(subject: Subject, member: str) -> Iterator[str]:
    binary, path = subject.archive.binary(member), installed_path(member)
    if binary and path:
        for entry in filter(from_origin, binary.runpath or binary.rpath):
            # What $LIB and $PLATFORM stand for is up to the machine.
            if "$" not in (folder := resolve_origin(entry, path)):
                yield folder


def _is_ours(subject: Subject, view: View, folder: str) -> bool:
    return folder == "." or folder in subject.archive.folders or folder in view.folders


def _is_theirs(subject: Subject, view: View, folder: str) -> bool:
    """Whether another wheel makes `folder`: for certain, or to judge by its name."""
    if any(provider.makes(folder) for provider in subject.providers):
        return True
    if any(_owns(wheel, folder) for wheel in (subject.wheel, *subject.providers)):
        return False
    if folder.startswith(".."):
        return any(".data/data/" in member for member in subject.archive.members)
    if folder.partition("/")[0] in known_names.LIBRARY_FOLDERS:
        return True
    first_foreign = next(f for f in (*parents_of(folder), folder) if not _is_ours(subject, view, f))
    word = squashed(posixpath.basename(first_foreign).removesuffix(".libs"))
    known = {squashed(wheel.archive.name) for wheel in (subject.wheel, *subject.providers)}
    unseen = {squashed(needed.name) for needed in subject.archive.requirements} - known
    return any(word in name for name in unseen)


def _owns(wheel: Wheel, folder: str) -> bool:
    """Whether `folder` would lie in a regular package of `wheel`, where no other wheel writes."""
    inits = [f"{parent}/__init__.py" for parent in parents_of(folder)]
    return any(init in view.files for view in wheel.views for init in inits)


def _comes_from_elsewhere(subject: Subject, view: View, load: Load, name: str) -> bool:
    library = outside_library(name)
    if any(other.view_for(view.major).named(name) for other in subject.providers):
        return True
    if without_repair_hash(name) != name or "/" in name:
        return False
    if library and library.kind is Kind.TORCH:
        return all(other.archive.name != known_names.TORCH_PROJECT for other in subject.providers)
    if library or system.is_system_library(name) or system.is_bare_msvcp(name):
        return True
    if view.named(name):
        return False
    if any(
        may_supply(project, name) or loads_libraries_of(subject.archive, view, project)
        for project in subject.unseen
    ):
        return True
    # A plain linux_* tag promises nothing about what the machine must have.
    if all(platform.startswith("linux_") for platform in subject.archive.platforms):
        return True
    return any(
        _is_unseen_wheel(subject, view, folder)
        for member in load.binaries
        for folder in _search_folders(subject, member)
    )


def _is_unseen_wheel(subject: Subject, view: View, folder: str) -> bool:
    """Whether `folder` belongs to a wheel whose contents are unknown here."""
    return (
        not _is_ours(subject, view, folder)
        and folder.partition("/")[0] not in known_names.LIBRARY_FOLDERS
        and not any(provider.makes(folder) for provider in subject.providers)
        and _is_theirs(subject, view, folder)
    )
