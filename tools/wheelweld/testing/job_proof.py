"""Proof that a job's environment loads the major, the torch and the bindings that it asked for."""

import json
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from merge_wheels import files_under
from wheelweld import process
from wheelweld.config.project import Package
from wheelweld.errors import WheelweldError, combined
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.keys import major_of
from wheelweld.testing.flow import import_modules, modules_in
from wheelweld.testing.job_environment import Installation
from wheelweld.testing.needs import loading_faults, numba_cuda_of

# Asks the loaded modules, not the installer's records. They share a process, as they will in use.
_PROBE = """
import importlib, json, sys
wanted, loaded = json.load(sys.stdin), {}
if wanted["torch"]:
    import torch
    loaded.update({"torch": str(torch.__version__), "torch-cuda": torch.version.cuda})
if wanted["numba"]:
    import numba.cuda, numba_cuda
    assert "numba_cuda" in numba.cuda.__file__, "numba.cuda is numba's own, not numba-cuda"
    loaded["numba-cuda"] = numba_cuda.__version__
import cuda.bindings
loaded["cuda-bindings"] = cuda.bindings.__version__
files = {m: getattr(importlib.import_module(m), "__file__", None) for m in wanted["modules"]}
with open(sys.argv[1], "w") as report:
    json.dump([loaded, files], report)
"""


def prove(job: Job, installation: Installation, wheels: Mapping[Package, Path]) -> dict[str, str]:
    """What was loaded, for the record. Raises if any of it is not what the job asked for."""
    environment, major = installation.environment, major_of(job["CUDA_VER"])
    modules = {}
    for package, wheel in wheels.items():
        skipped = package.settings.skip_imports
        import_modules(environment, wheel, major, skipped)
        everything = modules_in(wheel, major)
        modules[wheel] = [m for m in everything if not any(fnmatchcase(m, s) for s in skipped)]
    loaded, files = _probe(job, installation, [m for names in modules.values() for m in names])

    faults = list(loading_faults(job, installation.bindings, loaded))
    facts = {"toolkit": installation.toolkit, "cuda-bindings": str(loaded["cuda-bindings"])}
    if job["TORCH_VER"]:
        facts["torch"] = f"{loaded['torch']} ({job['TORCH_CUDA']})"
    if numba_cuda_of(job):
        facts["numba-cuda"] = str(loaded["numba-cuda"])
    for package, wheel in wheels.items():
        members = _installed_members(wheel, major, environment.site_packages)
        own = {module: Path(file).resolve() for module in modules[wheel] if (file := files[module])}
        faults += _strays(own, members, major)
        versioned = sum(members.get(file, False) for file in own.values())
        built_for = f", {versioned} of them built for CUDA {major} alone" if versioned else ""
        facts[package.name] = f"{wheel.name}: {len(modules[wheel])} modules{built_for}"
    if faults:
        raise combined(map(WheelweldError, faults))
    return facts


def _probe(
    job: Job, installation: Installation, modules: list[str]
) -> tuple[dict[str, str | None], dict[str, str | None]]:
    environment = installation.environment
    report = environment.path / "loaded.json"
    wanted = {"torch": job["TORCH_VER"], "numba": numba_cuda_of(job), "modules": modules}
    try:
        process.run(
            [environment.python, "-I", "-B", "-c", _PROBE, report],
            cwd=environment.path,
            env=environment.variables(),
            stdin=json.dumps(wanted),
        )
    except process.CommandError as error:
        said = process.tail(error.output)
        raise WheelweldError(f"the job's packages do not load together:\n{said}") from error
    loaded, files = json.loads(report.read_bytes())
    return loaded, files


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
