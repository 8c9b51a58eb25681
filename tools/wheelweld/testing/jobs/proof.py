"""Proof that a job's environment loads the major, the torch and the bindings that it asked for."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.specifiers import SpecifierSet

from merge_wheels import files_under
from wheelweld.errors import WheelweldError, combined
from wheelweld.matrix.jobs import Job
from wheelweld.testing.flow import Modules
from wheelweld.testing.imports import load
from wheelweld.testing.jobs.releases import loading_faults, numba_cuda_of
from wheelweld.testing.testbed import Testbed, Trial


def prove(
    job: Job, trial: Trial, bindings: SpecifierSet | None, testbed: Testbed, modules: Modules
) -> dict[str, str]:
    """What was loaded, for the record. Raises if any of it is not what the job asked for."""
    # Asks the loaded modules, not the installer's records. They share a process, as in use.
    asked: dict[str, str] = {}
    if job["TORCH_VER"]:
        asked |= {"torch": "torch:__version__", "torch-cuda": "torch.version:cuda"}
    if numba_cuda_of(job):
        asked |= {"numba.cuda": "numba.cuda", "numba-cuda": "numba_cuda:__version__"}
    if bindings:
        asked["cuda-bindings"] = "cuda.bindings:__version__"
    everything = [*asked.values(), *(name for names in modules.values() for name in names)]
    answers = load(testbed, everything, "the job", "beside the job's other packages")
    loaded = {what: answers[name] for what, name in asked.items()}

    faults = list(loading_faults(job, bindings, loaded))
    facts: dict[str, str] = {
        name: loaded[name] for name in ("cuda-bindings", "torch", "numba-cuda") if name in asked
    }
    if job["TORCH_VER"]:
        facts["torch"] += f" ({job['TORCH_CUDA']})"
    major = trial.cuda.major
    for package, wheel in trial.wheels.items():
        members = _installed_members(wheel, major, testbed.site_packages)
        own = {name: Path(answers[name]).resolve() for name in modules[package] if answers[name]}
        faults += _strays(own, members, major)
        versioned = sum(members.get(file, False) for file in own.values())
        built_for = f", {versioned} of them built for CUDA {major} alone" if versioned else ""
        facts[package.name] = f"{wheel.name}: {len(modules[package])} modules{built_for}"
    if faults:
        raise combined(map(WheelweldError, faults))
    return facts


def _installed_members(wheel: Path, major: int, site: Path) -> dict[Path, bool]:
    """Where each file of `major` is installed, and whether it is that major's alone."""
    site = site.resolve()
    return {
        site / re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", member): member != name
        for name, member in files_under(wheel, major).items()
    }


def _strays(files: Mapping[str, Path], members: Mapping[Path, bool], major: int) -> Iterator[str]:
    for module, file in files.items():
        # A module may put a different one in its place, and that one's file proves nothing.
        stem = (file.parent if file.name.startswith("__init__.") else file).name.partition(".")[0]
        if file not in members and stem == module.rpartition(".")[2]:
            yield f"{module} was loaded from {file}, which is not the wheel's CUDA {major} build"
