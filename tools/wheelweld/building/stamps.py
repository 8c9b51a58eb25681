"""What a build's stamp says."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from merge_wheels import Stamp
from wheelweld.building.binaries import Binary
from wheelweld.building.builder import Artifact, BuildRequest
from wheelweld.cuda.bindings import floor_of
from wheelweld.cuda.libraries import outside_library
from wheelweld.sources.bindings_use import names_bindings
from wheelweld.wheels import read_metadata

# Keys of a stamp's `built_with`, beside the names of the build requirements.
COMMIT = "commit"
PYTHON = "python"


def stamp_of(
    request: BuildRequest,
    artifact: Artifact,
    wheel: Path,
    binaries: Mapping[str, Binary],
    commit: str | None,
) -> Stamp:
    """`wheel` is the artifact as it is to be shipped, and `binaries` are those in it."""
    cuda, toolkit = request.cuda, request.toolkit
    assert cuda
    assert toolkit
    built_with = dict(artifact.built_with)
    if commit:
        built_with[COMMIT] = commit
    installed = built_with.pop("cuda-bindings", None)
    if artifact.tools_used.compilers:
        built_with["compiler"] = "; ".join(artifact.tools_used.compilers)
    bindings = floor = None
    if toolkit.with_bindings or artifact.tools_used.bindings or _requires_bindings(wheel):
        bindings = artifact.tools_used.bindings or installed
        floor = floor_of(cuda, toolkit.version)
    linked = _outside_links(binaries)
    add_ons = {
        path: requirement
        for path, requirement in artifact.tools_used.add_on_libraries.items()
        if posixpath.basename(path) in linked
    }
    libraries = toolkit_libraries(binaries, cuda.major)
    stamp = Stamp(cuda.major, toolkit.version, bindings, floor, request.dev, built_with, libraries)
    return replace(stamp, add_ons=add_ons)


def toolkit_libraries(binaries: Mapping[str, Binary], major: int) -> dict[str, str]:
    """Those that a wheel links and lacks, each with the extra of cuda-toolkit that installs it."""
    linked = {name: outside_library(name) for name in _outside_links(binaries)}
    return {
        name: extra
        for name, library in linked.items()
        if library and (extra := library.toolkit_extra(major))
    }


def _outside_links(binaries: Mapping[str, Binary]) -> list[str]:
    held = {posixpath.basename(path).lower() for path in binaries}
    needed = {name for binary in binaries.values() for name in binary.needed}
    return sorted(name for name in needed if name.lower() not in held)


def _requires_bindings(wheel: Path) -> bool:
    """As a backend may make it do, with no word of that in the sources."""
    return any(map(names_bindings, read_metadata(wheel).get_all("Requires-Dist", [])))
