"""Choosing a build's toolkit, and how its kernels are compiled."""

import os
from dataclasses import replace
from functools import cached_property

from merge_wheels import Variant
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.config.platforms import host_platform
from wheelweld.config.versions import Cuda, Versions
from wheelweld.console import Progress
from wheelweld.cuda import local
from wheelweld.cuda.devices import find_gpus
from wheelweld.cuda.gpus import Capability
from wheelweld.cuda.kernels import Kernels, architectures_for, architectures_for_dev
from wheelweld.cuda.toolkit import Toolkit, provide_toolkit
from wheelweld.errors import WheelweldError
from wheelweld.sources.kernels import chooses_torch_architectures
from wheelweld.sources.snapshot import Snapshot


class Toolkits:
    def __init__(self, versions: Versions, options: Options, progress: Progress) -> None:
        self._versions = versions
        self._options = options
        self._progress = progress
        self._provided: dict[object, Toolkit] = {}

    def cuda(self, variant: Variant | None) -> Cuda:
        """What the versions file and `--cuda` say of the variant's major."""
        assert variant
        (cuda,) = (c for c in self._versions.select(self._options.cuda) if c.major == variant.major)
        return cuda

    def toolkit(self, spec: BuildSpec, components: frozenset[str]) -> Toolkit:
        """The user's own if they have one of this major, or else a fetched one."""
        cuda, variables = self.cuda(spec.variant), {**os.environ, **spec.settings.environment}
        if not self._options.use_own_toolkit:
            for name in local.TOOLKIT_VARIABLES:
                if name in spec.settings.environment or (name == "CUDACXX" and variables.get(name)):
                    self._note(spec, f"a release fetches its toolkit, and does not use {name}")
            return self._fetched(spec, cuda, components)

        own, compiles = self._own(spec, cuda), "nvcc" in components
        nvcc = local.named_nvcc(variables) if compiles else None
        cudacxx = variables.get("CUDACXX")
        if nvcc and nvcc.major != cuda.major:
            self._pass_over(nvcc, spec)
            nvcc = cudacxx = None
        if nvcc and not own and self._may_be(cuda, nvcc.version):
            own = local.toolkit_around(nvcc)
        if own:
            toolkit = replace(own, with_cccl="cccl" in components)
        else:
            toolkit = self._fetched(spec, cuda, components)
        if nvcc and nvcc.version != toolkit.version:
            raise WheelweldError(
                f"CUDACXX is {nvcc.path}, of CUDA {nvcc.version}, and {spec.label} is built "
                f"with the headers of CUDA {toolkit.version}",
                fix="unset CUDACXX, or point CUDA_PATH at its toolkit",
            )
        if compiles:
            toolkit = _ready_to_compile(toolkit, nvcc, spec)
        return replace(toolkit, cudacxx=cudacxx) if cudacxx else toolkit

    def kernels(self, spec: BuildSpec, toolkit: Toolkit, source: Snapshot, *, dev: bool) -> Kernels:
        cuda, platform = self.cuda(spec.variant), spec.platform or host_platform()
        architectures = architectures_for(cuda, toolkit.version, platform, self._versions.file)
        if dev:
            architectures = architectures_for_dev(cuda, toolkit.version, self._gpus)
        asked_for = bool(cuda.architectures) or dev
        for_torch = asked_for or not chooses_torch_architectures(source.package, source.paths)
        return Kernels(architectures, for_torch)

    def _own(self, spec: BuildSpec, cuda: Cuda) -> Toolkit | None:
        environment = spec.settings.environment
        if name := next(filter(environment.get, local.ROOT_VARIABLES), None):
            of_major = spec.package.settings.of_variant.get(cuda.variant)
            table = f".{cuda.variant}" if of_major and name in of_major.environment else ""
            origin = f"{name} in [tool.wheelweld{table}]"
            folder = spec.package.path / os.path.expanduser(environment[name])
            own: Toolkit | None = local.toolkit_of_major(cuda.major, folder, origin)
        else:
            own = local.local_toolkit(cuda.major)
        return own if own and own.major == cuda.major and self._may_be(cuda, own.version) else None

    def _may_be(self, cuda: Cuda, version: str) -> bool:
        """Any minor will do, unless `--cuda X.Y` asks for one."""
        minor_was_asked_for = any(v.startswith(f"{cuda.major}.") for v in self._options.cuda)
        return version == cuda.minor_release or not minor_was_asked_for

    def _fetched(self, spec: BuildSpec, cuda: Cuda, components: frozenset[str]) -> Toolkit:
        if (key := (cuda, components, spec.platform, spec.is_cross)) not in self._provided:
            self._provided[key] = provide_toolkit(
                cuda,
                components,
                platform=spec.platform,
                cross=spec.is_cross,
                progress=self._progress,
            )
        return self._provided[key]

    def _pass_over(self, nvcc: local.Nvcc, spec: BuildSpec) -> None:
        """CUDACXX is of another major. That is in order only if that major is built with it."""
        said = f"CUDACXX is {nvcc.path}, of CUDA {nvcc.version}"
        built = [cuda.major for cuda in self._versions.select(self._options.cuda)]
        if nvcc.major not in built or "CUDACXX" in spec.settings.environment:
            raise WheelweldError(f"{said}, which cannot build {spec.label}", fix="unset CUDACXX")
        self._note(spec, f"{said}, so this build uses the nvcc of its own toolkit")

    def _note(self, spec: BuildSpec, message: str) -> None:
        self._progress.note(f"{spec.label}: {message}")

    @cached_property
    def _gpus(self) -> list[Capability]:
        return [gpu.capability for gpu in find_gpus()]


def _ready_to_compile(toolkit: Toolkit, named: local.Nvcc | None, spec: BuildSpec) -> Toolkit:
    nvcc = named.path if named else toolkit.nvcc
    if nvcc is None:
        raise WheelweldError(
            f"{spec.label} compiles kernels, and your CUDA {toolkit.version} toolkit has no nvcc",
            fix="install nvcc there, name one in CUDACXX, or unset the CUDA_PATH or CUDA_HOME "
            "that points there to have a toolkit fetched",
        )
    return replace(local.with_wrapped_nvcc(toolkit, nvcc), cudacxx=None)
