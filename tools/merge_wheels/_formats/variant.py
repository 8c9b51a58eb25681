"""What one build is for, and the labels that name it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

_FLAGS = re.IGNORECASE | re.ASCII
# cu12, and as other projects write it: cu128, cu12.8, cuda12 and cuda12x
_CUDA = r"cu(?:da)?([1-9]\d)(?:(\d)|x|[._-](\d))?"
# torch2.9, torch2.9.1, torch29, torch291 and pt29
_TORCH = r"(?:(?:py)?torch|pt)(\d+[._-]\d+(?:\.\d+)?|\d{2,4})"
# torch's C++ library ABI, which has been the same in every release since 2.7
_CXX_ABI = r"cxx(?:11|98)(?:abi(?:true|false))?"
_TOKEN = f"(?:{_CUDA}|{_TORCH}|{_CXX_ABI})"
_LABELS = rf"(?<![a-z0-9]){_TOKEN}(?:[._-]?{_TOKEN})*(?![a-z0-9])"


@dataclass(frozen=True, order=True)
class Variant:
    """One of the builds that a merged wheel chooses between."""

    major: int  # of CUDA
    torch: tuple[int, ...] = ()  # the release whose C++ ABI it uses, as in (2, 10)

    @classmethod
    def parse(cls, label: str) -> "Variant | None":
        """As in `cu12`, `cu128`, `cu12torch2.9` and `pt29cu128`. Any other text gives None."""
        rest, labels = take_labels(label)
        majors = [found.major for found in labels if found.major]
        releases = [found.torch for found in labels if found.torch]
        if rest or len(majors) != 1 or len(releases) > 1 or "cuda" in label.lower():
            return None
        return cls(majors[0], *releases)

    @classmethod
    def parse_suffix(cls, text: str) -> "Variant | None":
        """The `cu12`, `cuda12` or `cuda12x` that may end a project's name."""
        match = re.fullmatch(_CUDA, text, _FLAGS)
        return cls(int(match[1])) if match else None

    @classmethod
    def for_torch(cls, major: int, version: str | None) -> "Variant":
        """`version` is any version of torch, such as `2.10.0+cu128`, or None for no release."""
        match = re.match(r"(\d+)(?:\.(\d+))?", version or "")
        return cls(major, (int(match[1]), int(match[2] or 0)) if match else ())

    @property
    def of_major(self) -> "Variant":
        """Without its torch. Extras, settings and split wheels go by this."""
        return Variant(self.major)

    @property
    def torch_release(self) -> str:
        """As in `2.10`, or empty."""
        return ".".join(map(str, self.torch))

    @property
    def label(self) -> str:
        """As in file names and messages: `cu12` or `cu12torch2.10`."""
        return f"cu{self.major}torch{self.torch_release}" if self.torch else f"cu{self.major}"

    def fits(self, other: "Variant") -> bool:
        """Whether both can hold in one environment. One with no torch goes with every release."""
        return self.major == other.major and (
            self.torch == other.torch or not (self.torch and other.torch)
        )

    def __str__(self) -> str:
        return self.label


class Label(NamedTuple):
    """What some name says of a variant: its major, its torch, or both."""

    major: int | None = None
    torch: tuple[int, ...] = ()

    def __str__(self) -> str:
        if self.major:
            return Variant(self.major, self.torch).label
        return f"torch{'.'.join(map(str, self.torch))}"


def take_labels(text: str) -> tuple[str, list[Label]]:
    """A name or a local version without its labels, and what those say."""
    if not any(start in text.lower() for start in ("cu", "torch", "pt")):
        return text, []  # which spares most merges the compiling of the patterns
    found = " ".join(match[0] for match in re.finditer(_LABELS, text, _FLAGS))
    toolkits = re.findall(_CUDA, found, _FLAGS)
    is_old = any((major, minor or dotted or "9") < ("12", "5") for major, minor, dotted in toolkits)
    labels = [Label(int(major)) for major, *_ in toolkits]
    labels += (Label(torch=_release(one, is_old)) for one in re.findall(_TORCH, found, _FLAGS))
    return re.sub(f"{_LABELS}[._-]?", "", text, flags=_FLAGS).rstrip("._-"), labels


def _release(written: str, is_for_old_cuda: bool) -> tuple[int, ...]:
    """Some projects leave out the dots, and some of those add the patch.

    So 210 is 2.1.0 beside the CUDA of that time, and else 2.10.
    """
    if not written.isdecimal():
        return tuple(map(int, re.split(r"[._-]", written)[:2]))
    major, rest = int(written[0]), written[1:]
    is_no_minor = int(rest) >= 30 or (len(rest) == 2 and major == 2 and is_for_old_cuda)
    return major, int(rest[:-1] if is_no_minor else rest)
