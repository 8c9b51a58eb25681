"""A job's environment: its torch, its bindings, its toolkit and the wheels under test."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from wheelweld import process
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.toolkit import local_toolkit, provide_toolkit, toolkit_requirement
from wheelweld.environments.pythons import Python
from wheelweld.environments.virtual import Environment, pinned_by_file
from wheelweld.errors import WheelweldError
from wheelweld.files import write_text
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import major_of
from wheelweld.testing.needs import bindings_range, numba_cuda_of, pin_on, release_range

_NUMBA_COMPONENTS = ("cccl", "nvjitlink", "nvrtc", "nvvm")
_LIST_SITES = "import json, site; print(json.dumps(site.getsitepackages()))"


@dataclass(frozen=True)
class JobEnvironment(Environment):
    settings: Mapping[str, str | None] = field(default_factory=dict)
    """Environment variables to set, or with None to unset."""

    def variables(self) -> dict[str, str]:
        merged = {**super().variables(), **self.settings}
        return {name: value for name, value in merged.items() if value is not None}

    def with_settings(self, settings: Mapping[str, str | None]) -> "JobEnvironment":
        return replace(self, settings={**self.settings, **settings})


@dataclass(frozen=True)
class Layer:
    """The packages of an existing interpreter, which a job sees beneath its own."""

    sites: Sequence[str]

    @classmethod
    def of(cls, python: Python) -> "Layer":
        return cls(json.loads(process.run([python.executable, "-I", "-c", _LIST_SITES])))

    @property
    def torch(self) -> Distribution | None:
        return next(iter(distributions(name="torch", path=list(self.sites))), None)


@dataclass(frozen=True)
class Contents:
    """What a job needs beyond what its own keys say."""

    requirements: Sequence[str]
    uv_options: Sequence[str]
    components: Collection[str]
    floor: str | None
    torch_wheel: Path | None


@dataclass(frozen=True)
class Installation:
    environment: JobEnvironment
    bindings: SpecifierSet
    toolkit: str


def install_job(
    job: Job, empty: Environment, contents: Contents, layer: Layer | None, progress: Progress
) -> Installation:
    environment = JobEnvironment(empty.path, {"CUDA_PATH": None, "CUDA_HOME": None})
    cuda = Cuda(major_of(job["CUDA_VER"]), job["CUDA_VER"])
    local = job["LOCAL_CTK"] == "1"
    requirements = list(contents.requirements)
    options = [*contents.uv_options, *(_lay_over(environment, layer) if layer else [])]

    torch = layer.torch if layer and job["TORCH_VER"] else None
    torch_is_ours = bool(job["TORCH_VER"]) and torch is None
    if torch_is_ours:
        # On its own and first, because its pins decide what the rest may be.
        with progress.task(f"install torch {job['TORCH_VER']} ({job['TORCH_CUDA']})"):
            requirement, source = _install_torch(environment, job, contents.torch_wheel)
        torch = Layer([str(environment.site_packages)]).torch
        requirements.append(requirement)
        options += source
    torch_needs = [Requirement(line) for line in (torch and torch.requires) or ()]

    bindings = bindings_range(job, contents.floor, pin_on(torch_needs, "cuda-bindings"))
    if job["BINDINGS"] != "minor":
        bindings = _at_its_end(environment, bindings, oldest=job["BINDINGS"] == "floor")
    requirements.append(f"cuda-bindings{bindings}")

    components = set(contents.components)
    if numba := numba_cuda_of(job):
        requirements.append(
            f"numba-cuda{'' if local else f'[cu{cuda.major}]'}{release_range(numba)}"
        )
        components.update(_NUMBA_COMPONENTS)
    torch_pins_toolkit = pin_on(torch_needs, "cuda-toolkit", "nvidia-cuda-runtime") is not None
    held = Cuda(cuda.major, str(cuda.major)) if torch_is_ours and torch_pins_toolkit else cuda
    toolkit = Requirement(toolkit_requirement(held, components))
    # With no extras it installs no library, and still holds any that a package asks for.
    requirements.append(f"{toolkit.name}{toolkit.specifier}" if local else str(toolkit))

    with progress.task("install the wheels, the bindings and the toolkit"):
        environment.install(requirements, *options, purpose="install the job's packages")
    if not local:
        version = environment.installed()[toolkit.name]
        origin = "wheels" if held is cuda else "wheels, as torch pins them"
        return Installation(environment, bindings, f"{version} ({origin})")
    found = local_toolkit()
    if not found or found.version != cuda.minor_release:
        found = provide_toolkit(cuda, components, progress=progress)
    environment = environment.with_settings(_pointing_at(found.root, environment.variables()))
    return Installation(environment, bindings, f"{found.version} ({found.root})")


def _lay_over(environment: Environment, layer: Layer) -> list[str]:
    """Show the layer's packages after the environment's own. Returns options for uv."""
    lines = (f"import site; site.addsitedir({site!a})\n" for site in layer.sites)
    write_text(environment.site_packages / "zz_wheelweld_layer.pth", "".join(lines))
    if layer.torch is None:
        return []
    # uv does not see the layer, and would fetch another torch for a package that requires one.
    overrides = environment.path / "overrides.txt"
    write_text(overrides, "torch; sys_platform == 'never'\n")
    return [f"--overrides={overrides.as_uri()}"]


def _install_torch(environment: Environment, job: Job, wheel: Path | None) -> tuple[str, list[str]]:
    """Returns the requirement and the options for uv that keep this torch in later installs."""
    requirement = pinned_by_file(wheel) if wheel else f"torch{release_range(job['TORCH_VER'])}"
    source = [] if wheel else [f"--torch-backend={job['TORCH_CUDA']}"]
    try:
        environment.install([requirement], *source, purpose="install torch")
    except WheelweldError as error:
        if not wheel:
            error.fix = (
                "without PyTorch's own index, give --python an interpreter that has this torch, "
                "or put its wheel in the folder of --wheels"
            )
        raise
    return requirement, source


def _at_its_end(environment: Environment, allowed: SpecifierSet, oldest: bool) -> SpecifierSet:
    """Exactly the oldest or the newest release, so that nothing else can move it unnoticed."""
    environment.install(
        [f"cuda-bindings{allowed}"],
        *("--no-deps", "--upgrade", f"--resolution={'lowest' if oldest else 'highest'}"),
        purpose=f"install the {'oldest' if oldest else 'newest'} cuda-bindings{allowed}",
    )
    return SpecifierSet(f"=={environment.installed()['cuda-bindings']}")


def _pointing_at(toolkit: Path, variables: Mapping[str, str]) -> dict[str, str]:
    if os.name == "nt":
        search_path, folders = "PATH", ("bin", "bin/x64", "bin/x86_64")
    else:
        search_path, folders = "LD_LIBRARY_PATH", ("lib64", "lib", "nvvm/lib64")
    ours = [str(toolkit / folder) for folder in folders if (toolkit / folder).is_dir()]
    joined = os.pathsep.join(filter(None, [*ours, variables.get(search_path)]))
    return {"CUDA_PATH": str(toolkit), "CUDA_HOME": str(toolkit), search_path: joined}
