"""A job's environment: its torch, its bindings, its toolkit and the wheels under test."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.local import local_toolkit
from wheelweld.cuda.toolkit import provide_toolkit, toolkit_requirement
from wheelweld.environments.virtual import Environment, pinned_by_file
from wheelweld.errors import WheelweldError
from wheelweld.matrix.jobs import Job
from wheelweld.sources.components import components_of
from wheelweld.testing.jobs.layer import Layer
from wheelweld.testing.jobs.releases import numba_cuda_of, pin_on, release_range
from wheelweld.testing.testbed import Testbed, Trial, install

_NUMBA_COMPONENTS = ("cccl", "nvjitlink", "nvrtc", "nvvm")


@dataclass(frozen=True)
class Installation:
    testbed: Testbed
    bindings: SpecifierSet | None
    toolkit: str


def install_job(
    job: Job,
    trial: Trial,
    testbed: Testbed,
    requires: Sequence[str],
    layer: Layer | None,
    torch_wheel: Path | None,
    progress: Progress,
) -> Installation:
    cuda, local = trial.cuda, job["LOCAL_CTK"] == "1"
    requirements, options = list(requires), layer.lay_under(testbed) if layer else []

    torch = layer.torch if layer and job["TORCH_VER"] else None
    torch_is_ours = bool(job["TORCH_VER"]) and torch is None
    if torch_is_ours:
        # On its own and first, because its pins decide what the rest may be.
        with progress.task(f"install torch {job['TORCH_VER']} ({job['TORCH_CUDA']})"):
            requirement, source = _install_torch(testbed, job, torch_wheel)
        torch = Layer([str(testbed.site_packages)]).torch
        requirements.append(requirement)
        options += source
    torch_needs = [Requirement(line) for line in (torch and torch.requires) or ()]

    components = {name for package in trial.wheels for name in components_of(package)} - {"nvcc"}
    if numba := numba_cuda_of(job):
        extra = "" if local else f"[cu{cuda.major}]"
        requirements.append(f"numba-cuda{extra}{release_range(numba)}")
        components.update(_NUMBA_COMPONENTS)
    torch_pins_toolkit = pin_on(torch_needs, "cuda-toolkit", "nvidia-cuda-runtime") is not None
    held = Cuda(cuda.major, str(cuda.major)) if torch_is_ours and torch_pins_toolkit else cuda
    toolkit = Requirement(toolkit_requirement(held, components))
    # With no extras it installs no library, and still holds any that a package asks for.
    requirements.append(f"{toolkit.name}{toolkit.specifier}" if local else str(toolkit))

    pin = pin_on(torch_needs, "cuda-bindings")
    with progress.task("install the wheels, the bindings and the toolkit"):
        install(testbed, trial, requirements, options, pin)
    bindings = trial.bindings_range(pin)
    if not local:
        origin = "wheels" if held is cuda else "wheels, as torch pins them"
        return Installation(testbed, bindings, f"{testbed.installed()[toolkit.name]} ({origin})")
    found = local_toolkit(cuda.major)
    if not found or found.version != cuda.minor_release:
        found = provide_toolkit(cuda, components, progress=progress)
    testbed = testbed.with_settings(_pointing_at(found.root, testbed.variables()))
    return Installation(testbed, bindings, f"{found.version} ({found.root})")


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


def _pointing_at(toolkit: Path, variables: Mapping[str, str]) -> dict[str, str]:
    if os.name == "nt":
        search_path, folders = "PATH", ("bin", "bin/x64", "bin/x86_64")
    else:
        search_path, folders = "LD_LIBRARY_PATH", ("lib64", "lib", "nvvm/lib64")
    ours = [str(toolkit / folder) for folder in folders if (toolkit / folder).is_dir()]
    joined = os.pathsep.join(filter(None, [*ours, variables.get(search_path)]))
    return {"CUDA_PATH": str(toolkit), "CUDA_HOME": str(toolkit), search_path: joined}
