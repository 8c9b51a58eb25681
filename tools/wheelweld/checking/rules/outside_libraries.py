"""Libraries that a wheel must not carry, or must not link."""

import posixpath
from collections.abc import Iterator

from wheelweld.checking import known_names
from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.known_names import matches
from wheelweld.checking.subject import Subject
from wheelweld.checking.system import is_bare_msvcp
from wheelweld.cuda.libraries import Kind, outside_library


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
    if _is_torch(subject):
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
            "look the symbols up when they are first used, with dlsym or GetProcAddress",
        )


def _links(subject: Subject, kind: Kind) -> Iterator[tuple[str, str]]:
    for member, binary in subject.binaries():
        for name in binary.needed:
            if (library := outside_library(posixpath.basename(name))) and library.kind is kind:
                yield member, name


def _is_torch(subject: Subject) -> bool:
    return subject.archive.name == known_names.TORCH_PROJECT
