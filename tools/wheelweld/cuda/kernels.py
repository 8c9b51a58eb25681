"""How a build compiles its kernels: for which GPUs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wheelweld.config.architectures import Architecture
from wheelweld.config.platforms import Platform
from wheelweld.config.versions import Cuda
from wheelweld.cuda import gpus
from wheelweld.errors import WheelweldError

_USUAL_GPU = (8, 0)  # for --dev with no GPU: every toolkit has it, and most kernels compile for it


@dataclass(frozen=True)
class Kernels:
    architectures: tuple[Architecture, ...]
    # False where the package gives torch a list of its own, which ours would push aside.
    for_torch: bool = True

    def defaults(self, host_compiler: str | None = None) -> dict[str, str]:
        """The variables that carry this to each tool. The user's own values come first."""
        variables = {
            "CUDAARCHS": ";".join(one.for_cmake for one in self.architectures),
            "WHEELWELD_NVCC_ARCHITECTURES": " ".join(one.for_nvcc for one in self.architectures),
            # Many a torch extension leaves its kernels out on a machine with no GPU, but for this.
            "FORCE_CUDA": "1",
        }
        if self.for_torch:
            # torch knows no families, and takes one entry for a capability.
            entries = {(a.capability, a.suffix): a.for_torch for a in sorted(self.architectures)}
            variables["TORCH_CUDA_ARCH_LIST"] = ";".join(entries.values()).replace("f", "")
        if host_compiler:
            variables |= dict.fromkeys(("CUDAHOSTCXX", "WHEELWELD_NVCC_HOST"), host_compiler)
        return variables


def architectures_for(
    cuda: Cuda, toolkit: str, platform: Platform, file: Path | None = None
) -> tuple[Architecture, ...]:
    """Those of the versions `file`, or else each generation's machine code and the newest's PTX."""
    release = gpus.release_of(toolkit)
    for listed in cuda.architectures:
        # One that the table does not have is left for nvcc to judge.
        known = gpus.first_toolkit(listed.capability)
        if known and listed.capability not in gpus.compiled_by(release):
            raise WheelweldError(
                f"CUDA {toolkit} cannot compile for {listed}",
                fix=f"take it out of the architectures of CUDA {cuda.major}",
                file=file,
            )
    if cuda.architectures:
        return cuda.architectures
    capabilities = gpus.generations(release, arm=platform.arch == "arm64")
    return (*map(Architecture, capabilities), Architecture(capabilities[-1], ptx=True))


def architectures_for_dev(
    cuda: Cuda, toolkit: str, present: Sequence[gpus.Capability]
) -> tuple[Architecture, ...]:
    """The best machine code for each GPU that is `present`, or else one architecture."""
    listed = [one for one in cuda.architectures if not one.ptx]
    possible = [*map(Architecture, gpus.compiled_by(gpus.release_of(toolkit)))]
    chosen = set()
    for gpu in present:
        fitting = ([one for one in among if one.runs_on(gpu)] for among in (listed, possible))
        if best := next(filter(None, fitting), None):
            chosen.add(max(best))
    if chosen:
        return tuple(sorted(chosen))
    return (listed[0] if listed else Architecture(_USUAL_GPU),)
