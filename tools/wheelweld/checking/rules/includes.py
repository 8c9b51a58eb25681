"""A shipped .pxd file or header is of use only if what it needs from the wheel is shipped too."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from wheelweld.checking import known_names, system
from wheelweld.checking.archive import parents_of
from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.include_lines import (
    FRAGMENTS,
    HEADERS,
    cimports_of,
    headers_of,
    includes_of,
)
from wheelweld.checking.requirements import may_supply
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View

_FIX = "ship it, as package data; or leave out the file that needs it"


def missing_includes(subject: Subject) -> Iterator[Finding]:
    users = defaultdict(set)
    for view in subject.wheel.views:
        for path, member in _used_by_others(subject, view):
            for needed in _absent(subject, view, path, subject.archive.text(member)):
                users[needed].add(member)
    absent = defaultdict(list)
    for needed, members in sorted(users.items()):
        absent[frozenset(members)].append(needed)
    for members_alike, names in absent.items():
        message = f"needs {some(names, 8)}, which the wheel does not ship"
        yield from (Finding(Code.MISSING_INCLUDE, m, message, _FIX) for m in members_alike)


def _used_by_others(subject: Subject, view: View) -> Iterator[tuple[str, str]]:
    """The headers, the .pxd files, and the files that those include."""
    paths = [path for path in view.files if path.endswith((".pxd", *HEADERS))]
    seen = set(paths)
    for path in paths:
        yield path, view.files[path]
        if not path.endswith(HEADERS):
            for name in includes_of(subject.archive.text(view.files[path])):
                if (found := view.find_include(path, name)) and found not in seen:
                    seen.add(found)
                    paths.append(found)


def _absent(subject: Subject, view: View, path: str, text: str) -> Iterator[str]:
    if not path.endswith(HEADERS):
        yield from (name for name in includes_of(text) if not view.find_include(path, name))
        for choices in cimports_of(text, path):
            if view.owns(choices[0]) and not any(_has_pxd(view, name) for name in choices):
                compiled = (name for name in reversed(choices) if name in view.extension_modules)
                yield f"{next(compiled, choices[0])}.pxd"
    for name in headers_of(text, path):
        if not _is_shipped(subject, name) and _would_be_ours(subject, view, path, name):
            yield name


def _has_pxd(view: View, module: str) -> bool:
    return f"{module}.pxd" in view.files or f"{module}/__init__.pxd" in view.files


def _is_shipped(subject: Subject, header: str) -> bool:
    """In any folder, since the user chooses the include path."""
    name = posixpath.basename(header)
    return name in subject.archive.file_names or any(
        name in provider.archive.file_names for provider in subject.providers
    )


def _would_be_ours(subject: Subject, view: View, path: str, header: str) -> bool:
    """Whether neither the compiler, nor CUDA, nor another project is where `header` comes from."""
    first, slash, _ = header.partition("/")
    if slash and known_names.matches(first, known_names.OWN_HEADER_FOLDERS):
        return True
    projects = [needed.name.lower() for needed in subject.archive.requirements]
    if subject.archive.name.startswith("py"):  # as pyzmq is named for the library that it wraps
        projects.append(subject.archive.name.removeprefix("py"))
    if any(may_supply(project, first) for project in projects) or any(
        _is_named_for(library, first) for library in subject.archive.linked_names
    ):
        return False
    if slash:
        return first not in known_names.NAMESPACES and _has_a_place(view, path, header)
    is_known = known_names.matches(header.lower(), known_names.HEADERS)
    return header.endswith(HEADERS + FRAGMENTS) and not is_known


def _is_named_for(library: str, header: str) -> bool:
    name = re.split(r"[-.]", library)[0]
    # Nearly every wheel links these, and neither c_api.h nor kernel.h is libc's or kernel32's.
    if system.is_system_library(library):
        return name.removeprefix("lib") == header.lower().partition(".")[0]
    return may_supply(name, header)


def _has_a_place(view: View, path: str, header: str) -> bool:
    """Whether the wheel has the header's folder, or its first one where a compiler would look.

    Any other namesake says nothing: adapters/tensorflow/ does not hold tensorflow/core/.
    """
    above = ["", *(f"{parent}/" for parent in parents_of(path))]
    searched = ["", above[-1], *(root for root in above if root.endswith("include/"))]
    first, whole = header.partition("/")[0], posixpath.dirname(header)
    places = (*(root + first for root in searched), *(root + whole for root in above))
    return not view.folders.isdisjoint(places)
