"""Building against torch: each major gets a torch of that major, and the wheel says which."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from merge_wheels import Variant
from wheelweld.config.versions import Cuda
from wheelweld.cuda.gpus import NEWEST_MAJOR
from wheelweld.environments.uv import UnresolvableError
from wheelweld.errors import WheelweldError

_NAMES_TORCH = re.compile(r"\s*torch(?![\w.-])", re.IGNORECASE)
_IS_ABOUT_CUDA = re.compile(
    r"(?s)\btorch\b.*depends?\s+on\s+(cuda-(toolkit|bindings)|nvidia-cuda-run)"
)
_BUILT_FOR = re.compile(r"""^cuda\b[^=\n]*= *["'](\d+)\.""", re.M)
# The stable ABI is plain C. These are the C++ namespaces, as gcc and MSVC spell them, and the
# functions of torch_python.
_UNSTABLE_SYMBOL = re.compile(
    r"_Z(?:T[A-Z]|GV)?NK?(?:2at|3c10|4c10d|5torch|6caffe2)\d|_ZN3c10[a-z]{2}|(?:_Z\d+)?THP[A-Z]|"
    r"\?[\w?$@]*?@(?:at|c10|c10d|torch|caffe2)@@"
)


@dataclass(frozen=True)
class TorchChoice:
    """Holds the torch among one build's requirements to the major of that build."""

    label: str
    cuda: Cuda | None

    def constraints(self, requirements: Iterable[str]) -> list[str]:
        """What steers the resolver: each build of torch requires its own runtime or bindings."""
        if not (self.cuda and any(map(_NAMES_TORCH.match, requirements))):
            return []
        major = self.cuda.major
        others = [other for other in range(11, NEWEST_MAJOR + 1) if other != major]
        return [
            f"cuda-bindings=={major}.*",
            f"cuda-toolkit=={major}.*",
            f"nvidia-cuda-runtime=={major}.*",
            *(f"nvidia-cuda-runtime-{Variant(other)}<0" for other in others),
        ]

    @contextmanager
    def explaining(self, requirements: Iterable[str]) -> Iterator[None]:
        try:
            yield
        except UnresolvableError as error:
            if self.constraints(requirements) and _IS_ABOUT_CUDA.search(error.cause):
                said = error.cause.partition("\n")[2]
                raise self._refusal(f"the index has none that fits:\n{said}") from error
            raise

    def check(self, version: str, files: Path | zipfile.Path) -> None:
        """Refuse a torch of another major. `files` is its wheel, or the folder that it is in."""
        record = files / "torch" / "version.py"
        text = record.read_text(encoding="utf-8") if record.is_file() else ""
        found = _BUILT_FOR.search(text) or re.search(r"\+cu(\d\d)\d", version)
        if self.cuda and found and int(found[1]) != self.cuda.major:  # a CPU build suits them all
            raise self._refusal(f"torch {version} is for CUDA {found[1]}")

    def _refusal(self, why: str) -> WheelweldError:
        assert self.cuda
        return WheelweldError(
            f"{self.label} needs a torch for CUDA {self.cuda.major}, and {why}",
            fix="allow such a release, or name one in `build-requires` of "
            f"[tool.wheelweld.{self.cuda.variant}]: PyTorch's own indexes have each release "
            "for several majors",
        )


def is_unstable_symbol(name: str) -> bool:
    """Whether a binary that imports this works with just the release that it was built against."""
    return bool(_UNSTABLE_SYMBOL.match(name))
