"""Files that must be where tools look for them, and files that must not be there."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from wheelweld.checking import known_names
from wheelweld.checking.archive import parents_of
from wheelweld.checking.findings import Code, Finding
from wheelweld.checking.subject import Subject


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
