"""Files that must be where tools look for them, and files that must not be there."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from wheelweld.checking import known_names
from wheelweld.checking.archive import Archive, parents_of
from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.requirements import squashed
from wheelweld.checking.subject import Subject

_STRAY_FIX = "limit package discovery to the project's own, or name it in project.import-names"


def namespace_inits(subject: Subject) -> Iterator[Finding]:
    archive = subject.archive
    for folder in _namespaces(subject):
        member = archive.installed.get(f"{folder}/__init__.py")
        # The two older kinds of namespace are made by such a file.
        if member and not any(
            w in archive.text(member) for w in known_names.NAMESPACE_DECLARATIONS
        ):
            yield Finding(
                Code.NAMESPACE_INIT,
                member,
                f"turns the namespace {folder.replace('/', '.')} into a package of this wheel, "
                "which can hide the other packages in it",
                "delete it; if delvewheel added it, give delvewheel --namespace-pkg",
            )


def _namespaces(subject: Subject) -> set[str]:
    archive = subject.archive
    names = [line.partition(";")[0] for line in archive.metadata.get_all("Import-Namespace", [])]
    folders = {*known_names.NAMESPACES, *(name.strip().replace(".", "/") for name in names)}
    for other in (provider.archive for provider in subject.providers):
        folders |= {f for f in other.folders if f"{f}/__init__.py" not in other.installed}

    # The project a-b, whose folder a/ holds no code outside a/b/, shares a/ with its siblings.
    paths = subject.wheel.views[-1].files
    code = [path for path in paths if path.endswith((".py", ".pyd", ".so"))]
    for home in subject.wheel.views[-1].folders:
        if home.replace("/", "-").replace("_", "-").lower() == archive.name:
            inits = {f"{parent}/__init__.py" for parent in parents_of(home)}
            for parent in parents_of(home):
                inside = (path for path in code if path.startswith(f"{parent}/"))
                if all(path.startswith(f"{home}/") or path in inits for path in inside):
                    folders.add(parent)
    return folders


def hidden_types(subject: Subject) -> Iterator[Finding]:
    fix = (
        "keep .pyi files and py.typed under the names that are imported, as `wheelweld merge` does"
    )
    hidden = list(_hidden(subject, (".pyi", "/py.typed")))
    for member in hidden:
        yield Finding(Code.HIDDEN_TYPES, member, "is not where type checkers look for it", fix)
    if not hidden:
        yield from _unmarked_stubs(subject)


def hidden_pxds(subject: Subject) -> Iterator[Finding]:
    fix = "keep .pxd files under the names that are cimported, as `wheelweld merge` does"
    for member in _hidden(subject, (".pxd",)):
        yield Finding(Code.HIDDEN_PXD, member, "is not where Cython looks for it", fix)


def _hidden(subject: Subject, endings: tuple[str, ...]) -> Iterator[str]:
    """The members that are not where their major sees them."""
    for view in subject.wheel.views:
        for path, member in view.files.items():
            if (
                path.endswith(endings)
                and path not in subject.archive.installed
                and member not in view.includes
            ):
                yield member


def _unmarked_stubs(subject: Subject) -> Iterator[Finding]:
    installed = subject.archive.installed
    unmarked: dict[str, list[str]] = defaultdict(list)
    for path, member in installed.items():
        parents = parents_of(path)
        packages = [parent for parent in parents if f"{parent}/__init__.py" in installed]
        is_stub = path.endswith(".pyi") and all(map(str.isidentifier, path[:-4].split("/")))
        if is_stub and packages and not any(f"{p}/py.typed" in installed for p in parents):
            unmarked[packages[0]].append(member)
    for package, members in unmarked.items():
        marker = posixpath.join(package, "py.typed")
        message = f"mypy ignores the stubs of a package that has no {marker}"
        yield Finding(Code.HIDDEN_TYPES, min(members), message, f"add an empty {marker}")


def stray_files(subject: Subject) -> Iterator[Finding]:
    archive = subject.archive
    named = {
        line.partition(";")[0].strip()
        for field in ("Import-Name", "Import-Namespace")
        for line in archive.metadata.get_all(field, [])
    }
    declared = {name.partition(".")[0] for name in named}
    namespace = _own_namespace(archive)
    for top in _entries_of(archive, ""):
        name = top.rstrip("/").removesuffix(".py")
        if name in declared or name == namespace or squashed(archive.name) in squashed(name):
            continue
        if _is_of_every_source_tree(top):
            message = "is installed at the top of site-packages, where other wheels overwrite it"
        elif (
            namespace and _is_public_package(archive, top) and not _is_used(archive, top, namespace)
        ):
            message = f"is installed beside {namespace}/, the namespace of the project, not in it"
        else:
            continue
        yield Finding(Code.STRAY_FILE, top, message, _STRAY_FIX)
    if namespace:
        yield from _strays_in_namespace(archive, namespace, named)


def _strays_in_namespace(archive: Archive, namespace: str, named: set[str]) -> Iterator[Finding]:
    message = f"is installed in the namespace {namespace}/, where other wheels overwrite it"
    for entry in _entries_of(archive, f"{namespace}/"):
        name = f"{namespace}.{entry.rstrip('/')}"
        is_meant = name in named or squashed(archive.name).startswith(squashed(name))
        if entry.endswith("/") and not is_meant and _is_of_every_source_tree(entry):
            yield Finding(Code.STRAY_FILE, f"{namespace}/{entry}", message, _STRAY_FIX)


def _entries_of(archive: Archive, folder: str) -> set[str]:
    """What lies right in `folder`. A folder ends with a slash."""
    inside = (path.removeprefix(folder) for path in archive.installed if path.startswith(folder))
    return {"".join(path.partition("/")[:2]) for path in inside}


def _is_of_every_source_tree(entry: str) -> bool:
    return known_names.matches(entry.lower(), known_names.OF_EVERY_SOURCE_TREE)


def _own_namespace(archive: Archive) -> str | None:
    """`a`, for a project a-b that installs a/b/ and no a/__init__.py."""
    for folder in archive.folders:
        top = folder.partition("/")[0]
        if top != folder and squashed(folder.replace("/", "")) == squashed(archive.name):
            return None if f"{top}/__init__.py" in archive.installed else top
    return None


def _is_public_package(archive: Archive, top: str) -> bool:
    return (
        top.rstrip("/").isidentifier()
        and not top.startswith("_")
        and any(p.startswith(top) and p.endswith((".py", ".so", ".pyd")) for p in archive.installed)
    )


def _is_used(archive: Archive, top: str, namespace: str) -> bool:
    """Whether the code in the namespace imports the package, or an entry point names it."""
    name = top.rstrip("/")
    entry_points = f"{archive.dist_info}/entry_points.txt"
    users = [
        m
        for p, m in archive.installed.items()
        if p.startswith(f"{namespace}/") and p.endswith(".py")
    ]
    statement = re.compile(rf"^[ \t]*(?:from|import)[ \t]+{name}\b", re.M)
    return any(statement.search(archive.text(member)) for member in users) or (
        entry_points in archive.members
        and re.search(rf"=\s*{name}\b", archive.text(entry_points)) is not None
    )


def dead_copies(subject: Subject) -> Iterator[Finding]:
    views = subject.wheel.views
    if len(views) < 2:
        return
    for path, member in subject.archive.installed.items():
        if (
            all(view.files.get(path, member) != member for view in views)
            and subject.archive.binary(member)
            and not _is_linked_by_a_shared_binary(subject, path)
        ):
            yield Finding(
                Code.DEAD_COPY,
                member,
                "is never loaded, since each major has a copy of its own",
                "leave it out: merge into an empty folder, not over one of the builds",
            )


def library_copies(subject: Subject) -> Iterator[Finding]:
    """A wheel holds no links, so each one of a chain becomes a whole copy."""
    archive = subject.archive
    elsewhere = archive.members.keys() - archive.installed.values()  # as in NAME.data/data/lib/
    for view in subject.wheel.views:
        alike = defaultdict(list)
        for member in sorted(view.members | elsewhere):
            binary, entry = archive.binary(member), archive.members[member]
            if binary and not (binary.windows or binary.is_module or binary.is_program):
                name = binary.soname or posixpath.basename(member).partition(".")[0]
                alike[entry.CRC, name, entry.file_size, binary.soname].append(member)
        for (*_, size, soname), members in alike.items():
            if len(members) > 1:
                names = sorted({posixpath.basename(member) for member in members})
                message = (
                    f"is in the wheel {len(members)} times, as {some(names)}, "
                    f"with {size:,} bytes each"
                )
                fix = (
                    f"ship only the one that is loaded{f', {soname}' if soname else ''}; "
                    "in CMake, a library with no VERSION and SOVERSION gets no links"
                )
                yield from (Finding(Code.LIBRARY_COPIES, one, message, fix) for one in members)


def _is_linked_by_a_shared_binary(subject: Subject, path: str) -> bool:
    name, member = posixpath.basename(path), subject.archive.installed[path]
    return any(load.found.get(name) == member for _, load in subject.loads)
