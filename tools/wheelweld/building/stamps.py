"""What a build's stamp says."""

from pathlib import Path

from merge_wheels import Stamp
from wheelweld.building.builder import Artifact, BuildRequest
from wheelweld.cuda.bindings import floor_of
from wheelweld.cuda.libraries import outside_library
from wheelweld.sources.bindings_use import names_bindings
from wheelweld.wheels import outside_links_of, read_metadata

# Keys of a stamp's `built_with`, beside the names of the build requirements.
COMMIT = "commit"
PYTHON = "python"


def stamp_of(request: BuildRequest, artifact: Artifact, wheel: Path, commit: str | None) -> Stamp:
    """`wheel` is the artifact as it is to be shipped."""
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
    libraries = toolkit_libraries(wheel, cuda.major)
    return Stamp(cuda.major, toolkit.version, bindings, floor, request.dev, built_with, libraries)


def toolkit_libraries(wheel: Path, major: int) -> dict[str, str]:
    """Those that the wheel links, each with the extra of cuda-toolkit that installs it."""
    linked = {name: outside_library(name) for name in outside_links_of(wheel)}
    return {
        name: extra
        for name, library in linked.items()
        if library and (extra := library.toolkit_extra(major))
    }


def _requires_bindings(wheel: Path) -> bool:
    """As a backend may make it do, with no word of that in the sources."""
    return any(map(names_bindings, read_metadata(wheel).get_all("Requires-Dist", [])))
