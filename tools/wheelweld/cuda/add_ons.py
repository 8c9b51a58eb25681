"""NVIDIA's wheels that are no part of the toolkit, such as NCCL and cuDNN.

Those among a build's requirements are joined into one prefix, which goes on its search paths.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath

from merge_wheels._formats.names import split_project
from wheelweld.cuda import layout
from wheelweld.cuda.libraries import is_shared_library, is_toolkit_project
from wheelweld.environments.installed import Installed, required_by

_OF_AN_ADD_ON = re.compile(
    r"(?:nvidia/\w+|cutensor|cuquantum|cusparselt)/(include|lib|bin)(?:64)?/(?!.*\.pyc?$)(.+)"
)


def add_ons_among(installed: Mapping[str, Installed], named: Iterable[str]) -> list[Installed]:
    """`named` are the build's own requirements.

    What only torch brings is left out, or it would wake code that pip's build never compiles.
    """
    others = {name: one for name, one in installed.items() if name != "torch"}
    return [
        one
        for one in required_by(named, others)
        if not is_toolkit_project(one.name) and any(map(_OF_AN_ADD_ON.fullmatch, one.files))
    ]


def join_add_ons(add_ons: Iterable[Installed], root: Path, *, windows: bool) -> None:
    """`root` gets include/ and lib/. With no add-on it is not made."""
    for add_on in add_ons:
        matches = filter(None, map(_OF_AN_ADD_ON.fullmatch, add_on.files))
        targets = {m[0]: root.joinpath(*m.groups()) for m in matches if ".." not in m[0].split("/")}
        new = {file: target for file, target in targets.items() if not target.exists()}
        add_on.place(new, with_symlinks=not windows)
    if root.exists() and windows:
        from wheelweld.cuda.import_libraries import add_import_libraries  # pefile is slow to import

        add_import_libraries(root)
    elif root.exists():
        layout.add_links(root)


def search_paths(root: PurePath, *, windows: bool) -> dict[str, list[str]]:
    """The folders of `root` that go on each variable, behind the toolkit's."""
    include, lib = [str(root / "include")], [str(root / "lib")]
    for_cmake = {"CMAKE_PREFIX_PATH": [str(root)]}
    if windows:
        return {"INCLUDE": include, "LIB": [str(root / "lib/x64"), *lib], **for_cmake}
    return {
        "C_INCLUDE_PATH": include,
        "CPLUS_INCLUDE_PATH": include,
        "LIBRARY_PATH": lib,
    } | for_cmake


def libraries_of(add_ons: Iterable[Installed]) -> dict[str, str]:
    """Each shared library by its installed path, with the requirement that brings it.

    Any release of the same major will do, since torch pins its own.
    """
    return {
        file: f"{add_on.name}=={add_on.version.partition('.')[0]}.*"
        for add_on in add_ons
        for file in add_on.files
        if _OF_AN_ADD_ON.fullmatch(file) and is_shared_library(file)
    }


def of_other_majors(libraries: Mapping[str, str], major: int) -> dict[str, str]:
    """Those from `libraries_of` whose project is named for another major: file name -> project."""
    projects = {PurePath(file).name: line.partition("==")[0] for file, line in libraries.items()}
    return {
        name: project
        for name, project in projects.items()
        if any(label.major not in (None, major) for label in split_project(project)[1])
    }
