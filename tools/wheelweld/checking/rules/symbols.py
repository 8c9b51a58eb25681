"""What a binary imports must be exported by the library that it is taken from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from wheelweld.checking import known_names, system
from wheelweld.checking.binaries import Binary
from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.known_names import matches
from wheelweld.checking.loader import Load
from wheelweld.checking.requirements import loads_libraries_of
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View, Wheel
from wheelweld.cuda.libraries import Kind, outside_library

_FIX = (
    "take it from the library that exports it, require a release that has it, "
    "or look it up at run time"
)
# The outermost C++ namespace, or the first word of a C name.
_FAMILY = re.compile(r"_ZN?K?(\d+[A-Za-z]+)|([A-Za-z]+_)")
_LOADS_GLOBALLY = re.compile(r"RTLD_GLOBAL")


def missing_symbols(subject: Subject) -> Iterator[Finding]:
    for view, load in subject.loads:
        for member, binary in load.binaries.items():
            if binary.windows:
                own = {name: load.binaries[found] for name, found in load.found.items()}
                yield from _dll_imports(member, binary, own, "this wheel")
            for provider in subject.providers:
                libraries = _provided(provider, view, binary.needed)
                if binary.windows:
                    yield from _dll_imports(member, binary, libraries, provider.archive.path.name)
                else:
                    yield from _elf_imports(subject, view, load, member, provider, libraries)


def sourceless_symbols(subject: Subject) -> Iterator[Finding]:
    """The ELF imports that nothing can supply. One that links a provider is judged above."""
    for view, load in subject.loads:
        unread = {name for _, name in load.outside if not _versions_symbols(name)}
        if load.binaries[load.root].windows or not all(map(_exports_only_cuda_names, unread)):
            continue
        for member, binary in load.binaries.items():
            wanted = [
                symbol
                for symbol, library in binary.imports
                if (library is None or library in load.found)
                and not load.exports(symbol)
                and not (unread and matches(symbol, known_names.CUDA_SYMBOLS))
                and not _is_in_the_process(subject, view, load, symbol)
            ]
            if wanted:
                yield Finding(
                    Code.MISSING_SYMBOL,
                    member,
                    f"needs {some(sorted(wanted), 8)}, which nothing that it links exports",
                    "link the library, or compile the source file, that defines it",
                )


def _exports_only_cuda_names(name: str) -> bool:
    library = outside_library(name)
    return library is not None and library.kind in (Kind.DRIVER, Kind.CUDART)


def _is_in_the_process(subject: Subject, view: View, load: Load, symbol: str) -> bool:
    """Whether something that was loaded earlier, for all to see, may export `symbol`."""
    archive = subject.archive
    if matches(symbol, known_names.PYTHON_SYMBOLS + known_names.TORCH_SYMBOLS):
        return True
    if system.c_library_has(symbol) or view.has_code(archive, _LOADS_GLOBALLY, ""):
        return True
    if any(loads_libraries_of(archive, view, project) for project in subject.unread_requirements):
        return True
    libraries = [b for other in subject.providers for b in _all_libraries(other, view).values()]
    # A library that nothing links may be a plug-in, and take its symbols from what opens it.
    if not load.binaries[load.root].is_module:
        libraries += [binary for _, binary in subject.binaries()]
    return any(symbol in library.exports for library in libraries)


def _provided(provider: Wheel, view: View, names: Iterable[str]) -> dict[str, Binary]:
    theirs = provider.view_for(view.variant)
    return {
        name: binary
        for name in names
        for member in theirs.named(name)
        if (binary := provider.library(member))
    }


def _dll_imports(
    member: str, binary: Binary, libraries: Mapping[str, Binary], source: str
) -> Iterator[Finding]:
    missing = defaultdict(list)
    for symbol, name in binary.imports:
        if name and name in libraries and symbol not in libraries[name].exports:
            missing[name].append(symbol)
    for name, symbols in missing.items():
        message = (
            f"takes {some(sorted(symbols), 8)} from {name}, which in {source} has no such export"
        )
        yield Finding(Code.MISSING_SYMBOL, member, message, _FIX)


def _elf_imports(
    subject: Subject,
    view: View,
    load: Load,
    member: str,
    provider: Wheel,
    linked: Mapping[str, Binary],
) -> Iterator[Finding]:
    """ELF does not say where an unversioned symbol comes from, so that is found by exclusion."""
    binary = load.binaries[member]
    others = [other for other in subject.providers if other.archive.name != provider.archive.name]
    needed = [name for _, name in load.outside]
    reached = _closure([provider, *others], view, needed)
    wanted = {
        symbol
        for symbol, library in binary.imports
        if (library is None or library in linked)
        and not matches(symbol, known_names.PYTHON_SYMBOLS)
        and not any(symbol in b.exports for b in (*load.binaries.values(), *reached.values()))
    }
    if not wanted:
        return
    # With no link to the provider, the binary counts on whatever the provider has loaded.
    searched = _closure([provider], view, linked) if linked else _all_libraries(provider, view)
    wanted = {s for s in wanted if not any(s in lib.exports for lib in searched.values())}
    unread = [name for name in needed if name not in reached and not _versions_symbols(name)]
    if wanted and (unread or not linked):
        # Whoever includes a library's headers has weak symbols in that library's namespace.
        own = (symbol for lib in searched.values() for symbol in lib.exports - lib.weak_exports)
        families = set(map(_family, own))
        wanted = {symbol for symbol in wanted if _family(symbol) in families - {None}}
    if wanted:
        where = some(list(linked)) or "any library"
        source = provider.archive.path.name
        message = f"needs {some(sorted(wanted), 8)}, not exported by {where} in {source}"
        yield Finding(Code.MISSING_SYMBOL, member, message, _FIX)


def _closure(providers: list[Wheel], view: View, names: Iterable[str]) -> dict[str, Binary]:
    """The providers' libraries called `names`, and those that they need in turn."""
    found: dict[str, Binary] = {}
    wanted = set(names)
    while new := {n: b for p in providers for n, b in _provided(p, view, wanted).items()}:
        found |= new
        wanted = {name for binary in new.values() for name in binary.needed} - found.keys()
    return found


def _all_libraries(provider: Wheel, view: View) -> dict[str, Binary]:
    files = provider.view_for(view.variant).files
    return {
        member: binary
        for path, member in files.items()
        if ".so" in path and (binary := provider.library(member))
    }


def _versions_symbols(name: str) -> bool:
    """Whether every symbol taken from the library says so, as those of glibc and GCC do."""
    return matches(name, known_names.VERSIONED_LIBRARIES)


def _family(symbol: str) -> str | None:
    match = _FAMILY.match(symbol)
    return (match[1] or match[2]) if match else None
