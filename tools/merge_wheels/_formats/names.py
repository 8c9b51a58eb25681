"""Project names, versions and wheel file names, and the labels that they may carry."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from merge_wheels._formats.variant import Label, Variant, take_labels

_PROJECT = re.compile(r"[a-z0-9]([a-z0-9._-]*[a-z0-9])?", re.IGNORECASE | re.ASCII)
_NORMAL_VERSION = re.compile(
    r"N(\.N)*((a|b|rc)N)?(\.postN)?(\.devN)?(\+[a-z][a-z0-9]*)?".replace("N", "(0|[1-9][0-9]*)")
)
_FILE_NAME = re.compile(
    r"([\w.]+)-([\w.+!]+)(?:-(\d[\w.]*))?-([\w.]+)-([\w.]+)-([\w.]+?)(?:\.(cu\d+))?\.whl", re.ASCII
)


class WheelName(NamedTuple):
    project: str
    version: str
    build: str
    python: str
    abi: str
    platform: str

    @property
    def stem(self) -> str:
        """What the `.dist-info` and `.data` folders are called."""
        return f"{canonical(self.project).replace('-', '_')}-{self.version}"

    def __str__(self) -> str:
        parts = self.stem, self.build, self.python, self.abi, self.platform
        return "-".join(filter(None, parts)) + ".whl"


def parse_file_name(name: str) -> tuple[WheelName, Variant | None] | None:
    """The parts of a wheel's file name, and the variant of a `NAME.cu12.whl`."""
    match = _FILE_NAME.fullmatch(name)
    if match is None:
        return None
    *parts, label = match.groups("")
    return WheelName(*parts), Variant.parse(label)


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def is_project_name(name: str) -> bool:
    return _PROJECT.fullmatch(name) is not None


def split_project(name: str) -> tuple[str, list[Label]]:
    """`foo-cu12` gives `foo` and cu12, and `foo-cuda12-plugin` gives `foo-plugin`."""
    rest, labels = take_labels(name)
    # On its own, a word such as pt100 is more likely the project's than a release of torch.
    return (rest, labels) if rest and any(label.major for label in labels) else (name, [])


def split_version(version: str) -> tuple[str, list[Label]]:
    """`1.0+cu12` gives `1.0` and cu12. The rest of a local version stays."""
    public, _, local = version.partition("+")
    rest, labels = take_labels(local)
    return f"{public}+{rest}" if rest else public, labels


def normal_version(version: str) -> str:
    """Raises ValueError for what is no version."""
    if _NORMAL_VERSION.fullmatch(version):
        return version
    from packaging.version import Version  # slow to import, and seldom needed

    return str(Version(version))


def version_key(version: str) -> str:
    """Equal for normal versions that differ only in their labels or in trailing zeros."""
    return re.sub(r"^((?:\d+!)?\d+(?:\.\d+)*?)(?:\.0)*(?!\.?\d)", r"\1", split_version(version)[0])


def release_of(version: str) -> tuple[int, ...]:
    """`13.1.0rc1` gives (13, 1, 0), and what is no version gives ()."""
    match = re.match(r"\d+(\.\d+)*", version, re.ASCII)
    return tuple(map(int, match[0].split("."))) if match else ()


def list_variants(variants: Iterable[Variant]) -> str:
    *others, last = map(str, variants)
    return f"{', '.join(others)} and {last}" if others else last
