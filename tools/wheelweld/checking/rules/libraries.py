"""Libraries that a wheel must not carry or link, and search paths that must find the rest."""

import posixpath
from collections.abc import Iterator

from wheelweld.checking import known_names, system
from wheelweld.checking.archive import installed_path, parents_of
from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.known_names import matches
from wheelweld.checking.loader import Load, from_origin, resolve_origin
from wheelweld.checking.providers import is_stamped_with, reaches
from wheelweld.checking.requirements import loads_libraries_of, may_supply, squashed
from wheelweld.checking.subject import Subject
from wheelweld.checking.system import is_bare_msvcp
from wheelweld.checking.views import View, Wheel
from wheelweld.cuda.libraries import Kind, outside_library, without_repair_hash

_OR_PROVIDER = "if another wheel supplies it, pass that wheel with --against"
_ENVIRONMENTS_LIB = "../.."  # where wheels such as mkl install their libraries


def bundled_libraries(subject: Subject) -> Iterator[Finding]:
    if matches(subject.archive.name, known_names.CUDA_PROJECTS):
        return
    fix = "repair with `wheelweld build --repair`, or exclude it from auditwheel or delvewheel"
    sonames = {member: binary.soname for member, binary in subject.binaries()}
    for member in subject.archive.members:
        names = filter(None, (posixpath.basename(member), sonames.get(member)))
        kinds = {library.kind for library in map(outside_library, names) if library}
        if Kind.DRIVER in kinds:
            message = "is a copy of a driver library, which must match the machine's kernel module"
            yield Finding(Code.BUNDLED_DRIVER, member, message, fix)
        elif Kind.CUDART in kinds:
            message = "is a copy of the shared CUDA runtime"
            yield Finding(Code.BUNDLED_CUDART, member, message, f"link cudart_static; else {fix}")
        elif kinds and not _is_torch(subject):
            message = "is a copy of a library of CUDA or torch, so a process would load two"
            yield Finding(Code.BUNDLED_LIBRARY, member, message, fix)


def shared_cudart(subject: Subject) -> Iterator[Finding]:
    if not subject.expected.static_cudart:
        return
    for member, name in _links(subject, Kind.CUDART):
        message = f"needs {name}, though the package sets static-cudart"
        yield Finding(Code.SHARED_CUDART, member, message, "link cudart_static instead of cudart")


def bare_msvcp(subject: Subject) -> Iterator[Finding]:
    for member, binary in subject.binaries():
        if any(map(is_bare_msvcp, binary.needed)):
            yield Finding(
                Code.BARE_MSVCP,
                member,
                "imports MSVCP140 by its bare name, so it may get none, or an older copy",
                "repair with delvewheel, which bundles it under a unique name, or compile with /MT",
            )


def torch_cuda_links(subject: Subject) -> Iterator[Finding]:
    if _is_torch(subject) or _is_torch_extension(subject):
        return
    uses = {member: [name] for member, name in _links(subject, Kind.TORCH_CUDA)}
    for member, binary in subject.binaries():
        # On Linux a symbol needs no link line: the lookup is global.
        symbols = [] if binary.windows else [item.symbol for item in binary.imports]
        if wanted := [name for name in symbols if matches(name, known_names.TORCH_CUDA_SYMBOLS)]:
            uses.setdefault(member, sorted(wanted))
    for member, names in uses.items():
        yield Finding(
            Code.TORCH_CUDA_LINK,
            member,
            f"needs {some(names)}, so it cannot be loaded beside a CPU-only torch",
            "look the symbols up when they are first used, with dlsym or GetProcAddress; or, if it "
            "is an extension of torch's CUDA build, require torch",
        )


def _links(subject: Subject, kind: Kind) -> Iterator[tuple[str, str]]:
    for member, binary in subject.binaries():
        for name in binary.needed:
            if (library := outside_library(posixpath.basename(name))) and library.kind is kind:
                yield member, name


def _is_torch(subject: Subject) -> bool:
    return subject.archive.name == known_names.TORCH_PROJECT


def _is_torch_extension(subject: Subject) -> bool:
    """It may insist on torch's CUDA build. Any other wheel meets whatever torch is there."""
    outright = (needed.name.lower() for needed in subject.archive.requirements if not needed.marker)
    return known_names.TORCH_PROJECT in outright or any(v.torch for v in subject.wheel.variants)


def absolute_rpaths(subject: Subject) -> Iterator[Finding]:
    for member, binary in subject.binaries():
        for entry in binary.rpath + binary.runpath:
            if not from_origin(entry):
                what = "the build machine" if entry.startswith("/") else "the working directory"
                yield Finding(
                    Code.ABSOLUTE_RPATH,
                    member,
                    f"looks for libraries in '{entry}', which depends on {what}",
                    "use a path from $ORIGIN, or drop it, as `build --repair` and `release` do",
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
            windows = load.binaries[member].windows
            if holders := [
                one for one in subject.providers if one.view_for(view.variant).named(name)
            ]:
                namesakes = _out_of_reach(subject, view, load, name, holders)
                if not namesakes:
                    continue
            elif _comes_from_elsewhere(subject, view, load, name):
                continue
            else:
                namesakes = view.named(name)
            if not namesakes:
                message = f"needs {name}, which is not in the wheel and not part of the system"
                fix = f"bundle it with `wheelweld build --repair`; {_OR_PROVIDER}"
            elif windows:
                message = f"needs {name}, but nothing tells Windows to look for {namesakes[0]}"
                fix = "call os.add_dll_directory on that folder before the import"
                if not holders:
                    fix = f"repair with delvewheel, or {fix}"
            else:
                message = f"needs {name}, but no search path leads to {namesakes[0]}"
                fix = "give it an RPATH from $ORIGIN to that folder"
            yield Finding(Code.MISSING_LIBRARY, member, message, fix)


def _out_of_reach(
    subject: Subject, view: View, load: Load, name: str, holders: list[Wheel]
) -> list[str]:
    """Where the providers have the library, unless one's is found in each of its releases."""
    if system.is_system_library(name) or system.is_bare_msvcp(name):
        return []
    missed = [one for one in holders if not reaches(subject, view, load, name, one)]
    if {one.archive.name for one in holders} - {one.archive.name for one in missed}:
        return []
    return [
        f"{member} of {one.archive.path.name}"
        for one in missed
        for member in one.view_for(view.variant).named(name)
    ]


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
    unread = {squashed(needed.name) for needed in subject.archive.requirements} - known
    return any(word in name for name in unread)


def _owns(wheel: Wheel, folder: str) -> bool:
    """Whether `folder` would lie in a regular package of `wheel`, where no other wheel writes."""
    inits = [f"{parent}/__init__.py" for parent in parents_of(folder)]
    return any(init in view.files for view in wheel.views for init in inits)


def _comes_from_elsewhere(subject: Subject, view: View, load: Load, name: str) -> bool:
    library = outside_library(name)
    if without_repair_hash(name) != name or "/" in name:
        return False
    if library and library.kind is Kind.TORCH:
        return all(other.archive.name != known_names.TORCH_PROJECT for other in subject.providers)
    if library or system.is_system_library(name) or system.is_bare_msvcp(name):
        return True
    if view.named(name):
        return False
    if is_stamped_with(subject.archive, name) or any(
        may_supply(project, name) or loads_libraries_of(subject.archive, view, project)
        for project in subject.unread_requirements
    ):
        return True
    # A plain linux_* tag promises nothing about what the machine must have.
    if all(platform.startswith("linux_") for platform in subject.archive.platforms):
        return True
    return any(
        _is_unread_wheel(subject, view, folder)
        for member in load.binaries
        for folder in _search_folders(subject, member)
    )


def _is_unread_wheel(subject: Subject, view: View, folder: str) -> bool:
    """Whether `folder` belongs to a wheel whose contents are unknown here."""
    return (
        not _is_ours(subject, view, folder)
        and folder.partition("/")[0] not in known_names.LIBRARY_FOLDERS
        and not any(provider.makes(folder) for provider in subject.providers)
        and _is_theirs(subject, view, folder)
    )
