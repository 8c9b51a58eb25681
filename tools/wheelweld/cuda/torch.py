"""Finding the build of torch that is for one CUDA major, on the user's own indexes."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from packaging.version import Version

from merge_wheels import Variant
from wheelweld.config.platforms import host_platform
from wheelweld.config.targets import Target
from wheelweld.config.versions import Cuda
from wheelweld.cuda.gpus import NEWEST_MAJOR
from wheelweld.environments.project_resolver import ProjectResolver
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.uv import UnresolvableError
from wheelweld.environments.virtual import Environment
from wheelweld.errors import WheelweldError
from wheelweld.files import write_text

_NAMES_TORCH = re.compile(r"\s*torch(?![\w.-])", re.IGNORECASE)
_IS_ABOUT_CUDA = re.compile(
    r"(?s)\btorch\b.*depends?\s+on\s+(cuda-(toolkit|bindings)|nvidia-cuda-run)"
)
_BUILT_FOR = re.compile(r"""^cuda\b[^=\n]*= *["'](\d+)\.""", re.M)
_OTHER_GPUS = ("rocm", "xpu")


def names_torch(requirement: str) -> bool:
    return bool(_NAMES_TORCH.match(requirement))


@dataclass(frozen=True)
class TorchChoice:
    """Holds the torch among some requirements to one major. `label` says who needs it."""

    label: str
    cuda: Cuda | None
    build: str = ""  # as in cu134, where no other build of that major will do
    for_build: bool = True  # whether the user's build constraints hold
    resolver: ProjectResolver = field(default_factory=ProjectResolver)

    def constraints(self, requirements: Iterable[str], place: Target | Environment) -> list[str]:
        """What steers the resolver to a torch that fits. No torch is fetched to find out."""
        if not (self.cuda and (lines := list(filter(names_torch, requirements)))):
            return []
        if isinstance(place, Environment):
            place = Target(host_platform(), place.python_version)
        for locked, any_index in product(self.resolver.locked_versions("torch"), (False, True)):
            release = f"torch=={Version(locked).public}"
            with suppress(UnresolvableError):
                return [*self._search([*lines, release], place, [], any_index=any_index), release]
        seen: list[str] = []
        # uv keeps to the first index that has torch, and each of PyTorch's has one CUDA version.
        for any_index in (False, True):
            with suppress(UnresolvableError):
                return self._search(lines, place, seen, any_index=any_index)
        if seen or self.build:
            has = f"only {', '.join(dict.fromkeys(seen))}" if seen else "none"
            raise self._refusal(f"the index has {has}")
        return self._by_requirements()  # with which the resolver will say what is in the way

    def options(self, requirements: Iterable[str], environment: Environment) -> list[str]:
        """The same, as options for installs into `environment`."""
        file = environment.path / "torch-constraints.txt"
        write_text(file, "\n".join([*self.constraints(requirements, environment), ""]))
        return [f"--constraint={file.as_uri()}"]

    @contextmanager
    def explaining(self, requirements: Iterable[str]) -> Iterator[None]:
        try:
            yield
        except UnresolvableError as error:
            is_steered = self.cuda and any(map(names_torch, requirements))
            if is_steered and _IS_ABOUT_CUDA.search(error.cause):
                said = error.cause.partition("\n")[2]
                raise self._refusal(f"the index has none that fits:\n{said}") from error
            raise

    def check(self, version: str, files: Path | zipfile.Path) -> None:
        """Refuse a torch of another major. `files` is its wheel, or the folder that it is in."""
        record = files / "torch" / "version.py"
        text = record.read_text(encoding="utf-8") if record.is_file() else ""
        found = _BUILT_FOR.search(text)
        major = int(found[1]) if found else major_of_build(version)
        if self.cuda and major not in (None, self.cuda.major):  # a CPU build suits them all
            raise self._refusal(f"torch {version} is for CUDA {major}")

    def _by_requirements(self) -> list[str]:
        """On Linux each build of torch requires its own runtime or bindings."""
        assert self.cuda
        major = self.cuda.major
        others = [other for other in range(11, NEWEST_MAJOR + 1) if other != major]
        return [
            f"cuda-bindings=={major}.*",
            f"cuda-toolkit=={major}.*",
            f"nvidia-cuda-runtime=={major}.*",
            *(f"nvidia-cuda-runtime-{Variant(other)}<0" for other in others),
        ]

    def _search(
        self, lines: Sequence[str], target: Target, seen: list[str], *, any_index: bool
    ) -> list[str]:
        """Rule out one build after another by its local version, and add each to `seen`."""
        from wheelweld.environments.downloads import resolve

        held, start, with_cpu_build = self._by_requirements(), len(seen), None
        while True:
            with scratch_folder() as folder, self.resolver.options_to_find("torch") as of_project:
                write_text(folder / "torch.txt", "\n".join(held))
                options = [*of_project, f"--constraint={(folder / 'torch.txt').as_uri()}"]
                options += ["--index-strategy=unsafe-best-match"] if any_index else []
                try:
                    pins = resolve(
                        lines, target, *options, purpose="find torch", for_build=self.for_build
                    )
                except UnresolvableError:
                    if with_cpu_build is None:
                        raise
                    return with_cpu_build
            if not (pin := pins.get("torch")) or not pin.version or pin.version in seen[start:]:
                return held  # its marker, its URL or an override has settled it
            version, found = Version(pin.version), list(held)
            # So that nothing else comes from just any index, or from one that is for torch alone.
            if (any_index or self.resolver) and pin.wheel:
                digest = f"#sha256={pin.wheel.sha256}" if pin.wheel.sha256 else ""
                found.append(f"torch @ {pin.wheel.url}{digest}")
            if (version.local or "").startswith("cpu") and not self.build:
                with_cpu_build = with_cpu_build or found
                held.append(f"torch=={version.public}")
            elif self._fits(version):
                return found
            held.append(f"torch!={version}")
            seen.append(pin.version)

    def _fits(self, version: Version) -> bool:
        assert self.cuda
        if self.build:
            return version.local == self.build
        is_for_other_gpus = (version.local or "").startswith(_OTHER_GPUS)
        return not is_for_other_gpus and major_of_build(str(version)) in (None, self.cuda.major)

    def _refusal(self, why: str) -> WheelweldError:
        assert self.cuda
        return NoTorchError(
            f"{self.label} needs a torch for CUDA {self.cuda.major}, and {why}",
            fix="allow such a release, in `torch` of the versions file or in `build-requires` of "
            f"[tool.wheelweld.{self.cuda.variant}]; or add PyTorch's own index for that major to "
            "UV_INDEX, as PyPI has each release for one major alone",
        )


class NoTorchError(WheelweldError):
    """The indexes have torch, but not for the major."""


def major_of_build(version: str) -> int | None:
    """The CUDA major in a version of torch such as 2.10.0+cu128, if it names one."""
    variant = Variant.parse(version.partition("+")[2].partition(".")[0])
    return variant.major if variant else None
