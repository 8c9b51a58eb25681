"""The platforms and Pythons of a release. Each pair can be built alone, as one part."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from packaging import tags

from wheelweld.config.platforms import PLATFORMS, Platform
from wheelweld.config.versions import Versions
from wheelweld.errors import UsageError, suggest


@dataclass(frozen=True)
class Target:
    platform: Platform
    python: str  # 3.13 or 3.14t

    def __str__(self) -> str:
        return f"{self.platform.name}, Python {self.python}"

    @property
    def label(self) -> str:
        """Its key in records and manifests."""
        return f"{self.platform.name}/{self.python}"

    @property
    def python_version(self) -> str:
        return self.python.removesuffix("t")

    @property
    def abi(self) -> str:
        return "cp" + self.python.replace(".", "")

    @property
    def identifier(self) -> str:
        """What cibuildwheel calls it."""
        family = "manylinux" if self.platform.os == "linux" else "win"
        return f"{self.abi}-{family}_{self.platform.machine}"

    def is_served_by(self, wheel_tags: Collection[tags.Tag]) -> bool:
        """Whether an index takes a wheel with these tags, and pip here would install it."""
        family = r"manylinux\w+" if self.platform.os == "linux" else "win"
        ours = re.compile(f"{family}_{self.platform.machine}")
        platforms = [tag.platform for tag in wheel_tags if ours.fullmatch(tag.platform)] or ["any"]
        return not set(self.tags_for(platforms)).isdisjoint(wheel_tags)

    def takes_python_of(self, wheel_tags: Collection[tags.Tag]) -> bool:
        """Whether a wheel with these tags suits this Python, whatever its platform."""
        return not set(self.tags_for([tag.platform for tag in wheel_tags])).isdisjoint(wheel_tags)

    def installable_tags(self) -> list[tags.Tag]:
        """Those of the wheels that the machine which builds for it takes, the best first."""
        machine = self.platform.machine
        if self.platform.os == "windows":
            return self.tags_for([f"win_{machine}"])
        newest_glibc = int(self.platform.uv_target.rpartition("_")[2])
        families = [f"manylinux_2_{minor}" for minor in range(newest_glibc, 4, -1)]
        families += ["manylinux2014", "manylinux2010", "manylinux1", "linux"]
        return self.tags_for([f"{family}_{machine}" for family in families])

    def tags_for(self, platforms: list[str]) -> list[tags.Tag]:
        """Those that its Python takes on a machine with these platform tags, the best first."""
        version = tuple(map(int, self.python_version.split(".")))
        return [
            *tags.cpython_tags(version, [self.abi], platforms),
            *tags.compatible_tags(version, self.abi.removesuffix("t"), platforms),
        ]


def select_targets(
    versions: Versions, platforms: Sequence[str] = (), pythons: Sequence[str] = ()
) -> list[Target]:
    """The declared targets with these platforms and Pythons; all, where none is named."""
    return [
        Target(PLATFORMS[platform], python)
        for platform in _among(versions.platforms, platforms, "platform")
        for python in _among(sorted(versions.pythons), pythons, "Python")
    ]


def _among(declared: Iterable[str], wanted: Sequence[str], kind: str) -> list[str]:
    declared = list(declared)
    for name in wanted:
        if name not in declared:
            listed = f"choose from {', '.join(declared)}"
            fix = listed if kind == "Python" else suggest(name, declared)
            raise UsageError(f"the release has no {kind} '{name}'", fix=fix)
    return [name for name in declared if name in wanted or not wanted]
