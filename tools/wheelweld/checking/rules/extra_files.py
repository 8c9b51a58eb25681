"""What a wheel installs without meaning to."""

import posixpath
import re
from collections.abc import Iterator

from wheelweld.checking import known_names
from wheelweld.checking.archive import Archive
from wheelweld.checking.findings import Code, Finding
from wheelweld.checking.requirements import squashed
from wheelweld.checking.subject import Subject

_FIX = "limit package discovery to the project's own, or name it in project.import-names"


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
        yield Finding(Code.STRAY_FILE, top, message, _FIX)
    if namespace:
        yield from _strays_in_namespace(archive, namespace, named)


def _strays_in_namespace(archive: Archive, namespace: str, named: set[str]) -> Iterator[Finding]:
    message = f"is installed in the namespace {namespace}/, where other wheels overwrite it"
    for entry in _entries_of(archive, f"{namespace}/"):
        name = f"{namespace}.{entry.rstrip('/')}"
        is_meant = name in named or squashed(archive.name).startswith(squashed(name))
        if entry.endswith("/") and not is_meant and _is_of_every_source_tree(entry):
            yield Finding(Code.STRAY_FILE, f"{namespace}/{entry}", message, _FIX)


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


def _is_linked_by_a_shared_binary(subject: Subject, path: str) -> bool:
    name, member = posixpath.basename(path), subject.archive.installed[path]
    return any(load.found.get(name) == member for _, load in subject.loads)
