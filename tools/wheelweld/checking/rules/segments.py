"""What an ELF file's program headers ask for must be what its users' loaders grant."""

from collections.abc import Iterator

from wheelweld.checking import known_names, system
from wheelweld.checking.binaries import Binary
from wheelweld.checking.findings import Code, Finding
from wheelweld.checking.subject import Subject

_SMALLEST_PAGE = 4096
# The largest that Linux uses on each machine, where that is more.
_LARGEST_PAGES = {"EM_AARCH64": 65536, "EM_PPC64": 65536}
_FIRST_GLIBC_THAT_ONLY_NEEDS_PAGES = (2, 35)  # an older one holds a segment to its own alignment


def executable_stacks(subject: Subject) -> Iterator[Finding]:
    """A program may have one, and so may a library that only programs link. musl ignores it."""
    if not _has_glibc(subject):
        return
    for _, load in subject.loads:
        if load.binaries[load.root].is_program:
            continue
        for member, binary in load.binaries.items():
            if binary.executable_stack:
                yield Finding(
                    Code.EXECUTABLE_STACK,
                    member,
                    "asks for an executable stack, so glibc 2.41 and later refuse to load it",
                    "link it with -Wl,-z,noexecstack, or run `patchelf --clear-execstack` on it; "
                    "the usual cause is an assembly file with no .note.GNU-stack section",
                )


def misaligned_segments(subject: Subject) -> Iterator[Finding]:
    glibc = system.oldest_glibc(subject.archive.platforms)
    is_strict = glibc is not None and glibc < _FIRST_GLIBC_THAT_ONLY_NEEDS_PAGES
    for member, binary in subject.binaries():
        page = _LARGEST_PAGES.get(binary.machine, _SMALLEST_PAGE)
        if not _maps_on(binary, _SMALLEST_PAGE):
            yield _misaligned(member, "the loader")
        elif not _maps_on(binary, page):
            if _is_linux_on(subject, binary.machine):
                yield Finding(
                    Code.SMALL_PAGES,
                    member,
                    f"is laid out for smaller pages than {page >> 10} KiB, so it cannot be loaded "
                    "where the kernel uses those, as on many servers",
                    f"link it with -Wl,-z,max-page-size={page}, and give patchelf "
                    f"--page-size {page} if it edits the file",
                )
        elif is_strict and not binary.is_program and not _keeps_own_alignment(binary):
            yield _misaligned(member, "glibc before 2.35")


def _has_glibc(subject: Subject) -> bool:
    return any(tag.startswith(("manylinux", "linux", "any")) for tag in subject.archive.platforms)


def _is_linux_on(subject: Subject, machine: str) -> bool:
    endings = tuple(ending for ending, named in known_names.MACHINES.items() if named == machine)
    return any("linux" in tag and tag.endswith(endings) for tag in subject.archive.platforms)


def _maps_on(binary: Binary, page: int) -> bool:
    """A file is mapped in whole pages. The kernel, which maps a program, reads no alignment."""
    return all(
        (segment.address - segment.offset) % page == 0
        and (binary.is_program or segment.alignment % page == 0)
        for segment in binary.segments
    )


def _keeps_own_alignment(binary: Binary) -> bool:
    return all((s.address - s.offset) % s.alignment == 0 for s in binary.segments if s.alignment)


def _misaligned(member: str, loader: str) -> Finding:
    return Finding(
        Code.MISALIGNED_SEGMENT,
        member,
        f"has a segment that is not aligned, which {loader} refuses",
        "link it again; if strip ran after patchelf, run it before",
    )
