"""A job's environment: its torch, its bindings, its toolkit and the wheels under test."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from merge_wheels import Variant
from wheelweld import process
from wheelweld.config.project import Package
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.cuda.local import local_toolkit
from wheelweld.cuda.toolkit import provide_toolkit, toolkit_requirement
from wheelweld.environments.pythons import Python
from wheelweld.environments.uv import UnresolvableError, run_uv
from wheelweld.environments.virtual import Environment, pinned_by_file
from wheelweld.errors import WheelweldError
from wheelweld.files import write_text
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.modes import Mode
from wheelweld.sources.components import components_of
from wheelweld.testing.jobs.lock import LOCK_FILE, Lock, install_lock, lock_installed
from wheelweld.testing.jobs.releases import numba_cuda_of, release_range
from wheelweld.testing.jobs.torch_index import pytorch_index, torch_options
from wheelweld.testing.programs import SITE_LISTER
from wheelweld.testing.requirements import (
    DeclaredRequirement,
    declared_by,
    pin_on,
    requirements_in_force,
)
from wheelweld.testing.testbed import Testbed, Trial, install

_NUMBA_COMPONENTS = ("cccl", "nvjitlink", "nvrtc", "nvvm")


@dataclass(frozen=True)
class Layer:
    """The packages of the interpreter given with `--python`, which a job sees beneath its own."""

    sites: Sequence[str]

    @classmethod
    def of(cls, python: Python) -> "Layer":
        return cls(json.loads(process.run([python.executable, "-I", SITE_LISTER])))

    @property
    def torch(self) -> Distribution | None:
        return next(iter(distributions(name="torch", path=list(self.sites))), None)

    @property
    def versions(self) -> dict[str, str]:
        # Reversed, since the first site's hides the others.
        found = reversed(list(distributions(path=list(self.sites))))
        return dict(sorted({canonicalize_name(d.name): d.version for d in found if d.name}.items()))

    def lay_under(self, environment: Environment) -> list[str]:
        """Show the layer's packages after the environment's own. Returns options for uv."""
        lines = (f"import site; site.addsitedir({site!a})\n" for site in self.sites)
        write_text(environment.site_packages / "zz_wheelweld_layer.pth", "".join(lines))
        if self.torch is None:
            return []
        # uv does not see the layer, and would fetch another torch for a package that requires one.
        overrides = environment.path / "overrides.txt"
        write_text(overrides, "torch; sys_platform == 'never'\n")
        return [f"--overrides={overrides.as_uri()}"]


@dataclass(frozen=True)
class HeldBack:
    """A package of which a job asks for the latest, and got an older release."""

    package: str
    version: str
    latest: str | None  # None if the job was handed this release, and no index was asked
    cause: str

    def __str__(self) -> str:
        instead = f"not the latest, {self.latest}" if self.latest else "which may not be the latest"
        return f"{self.package} is {self.version}, {instead}: {self.cause}"


def held_back(
    environment: Environment,
    wanted: str,
    roots: Sequence[DeclaredRequirement],
    in_force: Sequence[DeclaredRequirement],
    uv_options: Sequence[str],
) -> HeldBack | None:
    """The latest is the newest release within `wanted` that the index has for this Python."""

    def resolve(lines: Sequence[str], *options: str, constrained: bool) -> str:
        return run_uv(
            *("pip", "compile", "-", f"--python={environment.python}", *uv_options, *options),
            stdin="\n".join(lines),
            purpose=f"have the latest {name}",
            constrained=constrained,
        )

    name = Requirement(wanted).name
    version = environment.installed()[name]
    found = re.search(rf"^{name}==(\S+)", resolve([wanted], "--no-deps", constrained=False), re.M)
    if not found or Version(found[1]) <= Version(version):
        return None
    latest = found[1]
    caps = [
        str(declared)
        for declared in in_force
        if declared.name == name and not declared.requirement.specifier.contains(latest, True)
    ]
    if not caps:
        # The cap is on something that the latest requires, or is in the user's constraints.
        lines = [*(str(root.requirement) for root in roots), f"{name}=={latest}"]
        try:
            resolve(lines, constrained=True)
            caps = ["the latest would take an older release of another package"]
        except UnresolvableError as error:
            caps = [" ".join(re.sub(r"^.*?(?=Because)", "", error.cause, flags=re.S).split())]
    return HeldBack(name, version, latest, "; ".join(caps))


@dataclass(frozen=True)
class Installation:
    testbed: Testbed
    trial: Trial
    lock: Lock
    bindings: SpecifierSet | None
    toolkit: str
    held_back: Sequence[HeldBack] = ()


@dataclass(frozen=True)
class Installer:
    job: Job
    mode: Mode
    trial: Trial
    python: Python
    layer: Layer | None
    progress: Progress

    def resolve(self, testbed: Testbed, torch_wheel: Path | None) -> Installation:
        """Install the newest releases that the job allows."""
        job, cuda, wanted = self.job, self.trial.cuda, ["pytest"]
        sources = ["--prerelease=allow"] if self.mode.pre_releases else []
        overrides = self.layer.lay_under(testbed) if self.layer else []

        torch = self.layer.torch if self.layer and job["TORCH_VER"] else None
        torch_is_ours = bool(job["TORCH_VER"]) and torch is None
        if torch_is_ours:
            # On its own and first, because its pins decide what the rest may be.
            build = job["TORCH_CUDA"] or job.variant
            with self.progress.task(f"install torch {job['TORCH_VER']} ({build})"):
                requirement, origin_options = _install_torch(
                    testbed, job, cuda, torch_wheel, sources
                )
            wanted.append(requirement)
            sources += origin_options
            torch = Layer([str(testbed.site_packages)]).torch
        torch_needs = [Requirement(line) for line in torch.requires or ()] if torch else []

        if numba := numba_cuda_of(job):
            extra = "" if self._toolkit_is_local else f"[{Variant(cuda.major)}]"
            wanted.append(f"numba-cuda{extra}{release_range(numba)}")
        torch_pins_toolkit = pin_on(torch_needs, "cuda-toolkit", "nvidia-cuda-runtime") is not None
        has_torch = bool(torch or (self.layer and self.layer.torch))
        # A torch that comes with the wheels is not known yet, and may pin the toolkit too.
        wheels_bring_torch = not has_torch and self.trial.torch_requirements
        gives_way = (torch_is_ours and torch_pins_toolkit) or wheels_bring_torch
        held = Cuda(cuda.major, str(cuda.major)) if gives_way else cuda
        toolkit = Requirement(toolkit_requirement(held, self._components))
        if self._toolkit_is_local:
            toolkit.extras = set()  # it installs no library, and holds any that a package asks for

        more = declared_by("the job", [*wanted, toolkit]) + declared_by(
            f"MODE {job['MODE']}", self.mode.requires
        )
        pin, options = pin_on(torch_needs, "cuda-bindings"), [*sources, *overrides]
        with self.progress.task("install the wheels, the bindings and the toolkit"):
            roots = install(testbed, self.trial, more, options, pin, has_torch=has_torch)
            in_force = requirements_in_force(testbed, roots, job.markers)
            beneath = self.layer.versions if self.layer else {}
            lock = lock_installed(testbed, self.python, in_force, sources, beneath)
            behind = [
                held_back(testbed, latest, roots, in_force, options)
                for latest in self._latest(from_index=torch_is_ours and not torch_wheel)
            ]
        if torch and job["TORCH_VER"] == "latest" and (torch_wheel or not torch_is_ours):
            option = "--wheels" if torch_is_ours else "--python"
            behind.append(HeldBack("torch", torch.version, None, f"it comes from {option}"))
        origin = "wheels" if held is cuda else "wheels, as torch pins them"
        installation = self._finish(testbed, self.trial, lock, origin)
        bindings = installation.bindings if wheels_bring_torch else self.trial.bindings_range(pin)
        return replace(installation, bindings=bindings, held_back=list(filter(None, behind)))

    def replay(self, testbed: Testbed, lock: Lock) -> Installation:
        """Install the files of `lock`, the wheels under test among them."""
        if self.layer:
            self.layer.lay_under(testbed)
        torch = lock.packages.get("torch")
        build = self.job["TORCH_CUDA"]
        options = pytorch_index(build) if torch and not torch.file and build else []
        with self.progress.task(f"install the packages of {LOCK_FILE}"):
            install_lock(testbed, lock, options)
        trial = replace(self.trial, wheels=locked_wheels(lock, self.trial.wheels))
        return self._finish(testbed, trial, lock, "wheels")

    def _finish(self, testbed: Testbed, trial: Trial, lock: Lock, origin: str) -> Installation:
        versions = testbed.installed()
        if trial.torch:
            torch = versions.get("torch") or (
                self.layer.versions.get("torch") if self.layer else None
            )
            trial = replace(trial, torch=Variant.for_torch(trial.cuda.major, torch).torch)
        toolkit = f"{versions.get('cuda-toolkit', 'none')} ({origin})"
        if self._toolkit_is_local:
            found = local_toolkit(trial.cuda.major)
            if not found or found.version != trial.cuda.minor_release:
                found = provide_toolkit(trial.cuda, self._components, progress=self.progress)
            testbed = testbed.with_toolkit(found.root)
            toolkit = f"{found.version} ({found.root})"
        bindings = SpecifierSet(f"=={trial.cuda.major}.*") if "cuda-bindings" in versions else None
        testbed = testbed.with_settings({**self.job.variables, **trial.selector_variables})
        return Installation(testbed, trial, lock, bindings, toolkit)

    def _latest(self, *, from_index: bool) -> Iterator[str]:
        """What the job claims to have the latest of. `from_index` says where torch came from."""
        if self.job["TORCH_VER"] == "latest" and from_index:
            yield "torch"
        if numba_cuda_of(self.job) == "latest":
            yield "numba-cuda"
        if self.job["BINDINGS"] == "newest":
            yield f"cuda-bindings=={self.trial.cuda.major}.*"

    @property
    def _toolkit_is_local(self) -> bool:
        return self.job["LOCAL_CTK"] == "1"

    @property
    def _components(self) -> set[str]:
        needed = {name for package in self.trial.wheels for name in components_of(package)}
        # Nothing is compiled here.
        return (needed - {"nvcc"}).union(_NUMBA_COMPONENTS if numba_cuda_of(self.job) else ())


def locked_wheels(lock: Lock, packages: Iterable[Package]) -> dict[Package, Path]:
    wheels = {}
    for package in packages:
        locked = lock.packages.get(package.name)
        wheel = locked.file if locked else None
        if wheel is None:
            raise WheelweldError(
                f"the earlier run did not test {package.name}",
                fix="give --packages as that run did, and check out its commit",
            )
        if not wheel.is_file():
            raise WheelweldError(f"the earlier run's results lack {wheel.name}")
        wheels[package] = wheel
    return wheels


def _install_torch(
    environment: Environment, job: Job, cuda: Cuda, wheel: Path | None, uv_options: Sequence[str]
) -> tuple[str, list[str]]:
    """Returns the requirement and the options for uv that keep this torch in later installs."""
    requirement = pinned_by_file(wheel) if wheel else f"torch{release_range(job['TORCH_VER'])}"
    try:
        options = [] if wheel else torch_options(requirement, job["TORCH_CUDA"], cuda, environment)
        environment.install([requirement], *uv_options, *options, purpose="install torch")
    except WheelweldError as error:
        if not wheel:
            error.fix = (
                "without PyTorch's own index, give --python an interpreter that has this torch, "
                "or put its wheel in the folder of --wheels"
            )
        raise
    return requirement, options
