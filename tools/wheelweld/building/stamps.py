"""What a build's stamp says."""

from merge_wheels import Stamp
from wheelweld.building.builder import Artifact, Request
from wheelweld.cuda.bindings import floor_of

# Keys of a stamp's `built_with`, beside the names of the build requirements.
COMMIT = "commit"
PYTHON = "python"


def stamp_of(request: Request, artifact: Artifact) -> Stamp:
    cuda, toolkit, commit = request.spec.cuda, request.toolkit, request.options.commit
    assert cuda
    assert toolkit
    built_with = {**artifact.built_with, **({COMMIT: commit} if commit else {})}
    installed = built_with.pop("cuda-bindings")
    bindings = artifact.toolchain.bindings or installed
    if artifact.toolchain.compilers:
        built_with["compiler"] = "; ".join(artifact.toolchain.compilers)
    floor = floor_of(cuda, toolkit.version)
    return Stamp(cuda.major, toolkit.version, bindings, floor, request.dev, built_with)
