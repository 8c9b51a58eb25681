"""What kernels are compiled for, and how nvcc, CMake and torch each spell it."""

import re
from dataclasses import dataclass

from wheelweld.config.yamlfile import Node

# sm_90a, compute_90, 90, 90-real, 90-virtual, 9.0 and 9.0+PTX
_SPELLING = re.compile(
    r"(?P<prefix>sm_?|compute_)?(?P<major>[3-9]|[12]\d)\.?(?P<minor>\d)(?P<suffix>[af]?)"
    r"(?P<ending>-real|-virtual|\+ptx)?",
    re.ASCII,
)


@dataclass(frozen=True, order=True)
class Architecture:
    """Machine code for one compute capability, or PTX that a driver compiles on first use."""

    capability: tuple[int, int]
    suffix: str = ""  # "a" for this capability alone, "f" for its family
    ptx: bool = False

    def __str__(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self._number}"

    @property
    def for_nvcc(self) -> str:
        return f"-gencode=arch=compute_{self._number},code={self}"

    @property
    def for_cmake(self) -> str:
        return f"{self._number}-{'virtual' if self.ptx else 'real'}"

    @property
    def for_torch(self) -> str:
        """torch has no way to ask for PTX without the machine code."""
        name = "{}.{}".format(*self.capability) + self.suffix
        return f"{name}+PTX" if self.ptx else name

    @property
    def _number(self) -> str:
        return "{}{}".format(*self.capability) + self.suffix

    def runs_on(self, capability: tuple[int, int]) -> bool:
        """PTX also needs a driver that is new enough for it."""
        if self.suffix == "a":
            return capability == self.capability
        same_family = capability[0] == self.capability[0]
        return capability >= self.capability and (same_family or (self.ptx and not self.suffix))


def read_architectures(node: Node) -> tuple[Architecture, ...]:
    architectures = {one for item in node.items() for one in _read_entry(item)}
    if not architectures:
        raise node.error("the list is empty", "fill it, or remove its key to get the default")
    return tuple(sorted(architectures))


def _read_entry(node: Node) -> list[Architecture]:
    match = _SPELLING.fullmatch(node.text().lower())
    if match is None:
        raise node.error(
            f"'{node.text()}' is not a GPU architecture",
            "write a list such as [sm_80, sm_90a, compute_90], where compute_ asks for PTX",
        )
    capability = int(match["major"]), int(match["minor"])
    only_ptx = match["prefix"] == "compute_" or match["ending"] == "-virtual"
    kinds = (False, True) if match["ending"] == "+ptx" else (only_ptx,)
    return [Architecture(capability, match["suffix"], ptx) for ptx in kinds]
