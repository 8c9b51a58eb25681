"""What one build is for, and the labels that name it."""

import re
from dataclasses import dataclass

# cu12, or with the minor as in cu128
_LABEL = re.compile(r"cu([1-9]\d)\d?", re.IGNORECASE | re.ASCII)
# Other projects also write cuda12, cuda128 and cuda12x.
_SUFFIX = re.compile(r"cu(?:da)?([1-9]\d)[\dx]?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True, order=True)
class Variant:
    """One of the builds that a merged wheel chooses between."""

    major: int  # of CUDA

    @classmethod
    def parse(cls, label: str) -> "Variant | None":
        """`cu12` and `cu128` both give CUDA 12. Any other text gives None."""
        match = _LABEL.fullmatch(label)
        return cls(int(match[1])) if match else None

    @classmethod
    def parse_suffix(cls, text: str) -> "Variant | None":
        """Like `parse`, and also takes the `cuda12` or `cuda12x` that may end a project's name."""
        match = _SUFFIX.fullmatch(text)
        return cls(int(match[1])) if match else None

    @property
    def label(self) -> str:
        """As in file names, extras, settings and messages."""
        return f"cu{self.major}"

    def __str__(self) -> str:
        return self.label
