"""The environment in which wheels are tried, and what goes into it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from merge_wheels import Stamp, Variant, read_manifest, read_stamp
from merge_wheels._read.split_set import wheels_of
from wheelweld.config.project import Package
from wheelweld.config.requirements import group_requirements, groups_for_tests, names_for_tests
from wheelweld.config.versions import Cuda
from wheelweld.cuda.bindings import bindings_to_test, install_oldest_bindings
from wheelweld.cuda.torch import TorchChoice, names_torch
from wheelweld.environments.project_resolver import SET_BY_VARIANT, ProjectResolver
from wheelweld.environments.pythons import Python
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.virtual import Environment, pinned_by_file, temporary_environment
from wheelweld.files import write_text
from wheelweld.sources.bindings_use import tests_import_bindings
from wheelweld.testing.requirements import DeclaredRequirement, declared_by, pin_on
from wheelweld.wheels import merger_errors, read_metadata

# A merged wheel's selector has one underscore there.
HELPER_PREFIX = "_wheelweld__"


@dataclass(frozen=True)
class Testbed(Environment):
    __test__ = False  # pytest would take it for a class of tests

    settings: Mapping[str, str | None] = field(default_factory=dict)
    """Environment variables to set, or with None to unset."""
    is_cached: bool = False

    def variables(self) -> dict[str, str]:
        merged = {**super().variables(), **self.settings}
        return {name: value for name, value in merged.items() if value is not None}

    @property
    def fixtures(self) -> Path:
        """The folder in which `test-setup` runs. A cached environment must stay as it is."""
        return (self.path.parent if self.is_cached else self.path) / "fixtures"

    def with_settings(self, settings: Mapping[str, str | None]) -> "Testbed":
        return replace(self, settings={**self.settings, **settings})

    def with_search_path(self, name: str, first: Iterable[Path]) -> "Testbed":
        rest = self.variables().get(name, "").split(os.pathsep)
        folders = dict.fromkeys(filter(None, [*map(str, first), *rest]))
        return self.with_settings({name: os.pathsep.join(folders)})

    def with_toolkit(self, root: Path) -> "Testbed":
        """So that programs find its libraries."""
        if os.name == "nt":
            name, folders = "PATH", ("bin", "bin/x64", "bin/x86_64")
        else:
            name, folders = "LD_LIBRARY_PATH", ("lib64", "lib", "nvvm/lib64")
        testbed = self.with_search_path(name, filter(Path.is_dir, map(root.joinpath, folders)))
        return testbed.with_settings({"CUDA_PATH": str(root), "CUDA_HOME": str(root)})

    def add_helper(self, program: Path) -> str:
        """Make one of `testing.programs` a module here, and return its name."""
        module = HELPER_PREFIX + program.stem
        write_text(self.site_packages / f"{module}.py", program.read_text(encoding="utf-8"))
        return module


@dataclass(frozen=True)
class Trial:
    """Wheels to try under one variant. Those of `tested` get their test requirements too."""

    wheels: Mapping[Package, Path]
    cuda: Cuda
    bindings: str = "minor"  # or floor, or newest
    tested: Sequence[Package] = ()
    torch: tuple[int, ...] = ()  # the release, if a wheel has builds for single releases
    follow_uv_project: bool = False  # or else it resolves as its users do

    @property
    def variant(self) -> Variant:
        return Variant(self.cuda.major, self.torch)

    @property
    def files(self) -> list[Path]:
        """The wheels, each with the rest of its split set."""
        return [file for wheel in self.wheels.values() for file in files_of(wheel)]

    def for_each_torch(self) -> list["Trial"]:
        """One for each release that a wheel has a build for, with the wheels that go with it."""
        held = {p: list(floors_of(wheel)) for p, wheel in self.wheels.items()}
        variants = {v for own in held.values() for v in own if v.torch and v.fits(self.variant)}
        trials = []
        for variant in sorted(variants):
            fitting = [p for p, own in held.items() if not own or any(map(variant.fits, own))]
            wheels = {package: self.wheels[package] for package in fitting}
            tested = [package for package in self.tested if package in fitting]
            trials.append(replace(self, wheels=wheels, tested=tested, torch=variant.torch))
        return trials or [self]

    @property
    def torch_requirements(self) -> list[str]:
        """What says which torch to install. Nothing, unless the wheels' binaries need one."""
        if self.torch:
            return [self.cuda.torch_requirement(self.variant)]
        linking = filter(links_torch, self.wheels.values())
        lines = (line for w in linking for line in read_metadata(w).get_all("Requires-Dist", []))
        return [line for line in lines if names_torch(line) and "extra" not in line]

    @property
    def floor(self) -> str | None:
        """The oldest bindings that all the wheels take. None if they need no bindings."""
        builds = [floors for wheel in self.wheels.values() if (floors := floors_of(wheel))]
        if not builds:
            return self.cuda.floor or f"{self.cuda.major}.0"
        stated = (f for floors in builds for v, f in floors.items() if f and v.fits(self.variant))
        return max(stated, key=Version, default=None)

    @property
    def selector_variables(self) -> dict[str, str | None]:
        """The variable that forces the major. It is unset if the wheels follow the bindings."""
        return {"WHEELWELD_CUDA_MAJOR": None if self.floor else str(self.cuda.major)}

    @property
    def group_requirements(self) -> list[DeclaredRequirement]:
        variant = self.cuda.variant
        groups = dict.fromkeys(g for p in self.tested for g in groups_for_tests(p, variant))
        # A group that is not for the tests may name those of the major that its user works with.
        ours = {*SET_BY_VARIANT, "wheelweld", *(["torch"] if self.torch_requirements else [])}
        return [
            DeclaredRequirement(f"the group {name} of {owner.name}", self._sourced(requirement))
            for owner, name in groups
            for requirement in group_requirements(owner, name)
            if name in names_for_tests(variant) or canonicalize_name(requirement.name) not in ours
        ]

    def _sourced(self, requirement: Requirement) -> Requirement:
        """No user installs a group, so its helper from a path or git is never the index's."""
        name = canonicalize_name(requirement.name)
        if self.follow_uv_project or name in (*SET_BY_VARIANT, *(p.name for p in self.wheels)):
            return requirement
        return ProjectResolver(self.tested, self.variant).with_direct_url(requirement)

    @cached_property
    def resolver(self) -> ProjectResolver:
        return ProjectResolver([*self.wheels] if self.follow_uv_project else [], self.variant)

    def bindings_range(self, pin: SpecifierSet | None = None) -> SpecifierSet | None:
        """The bindings to install, within another package's `pin`. None for no bindings."""
        floor = self.floor
        is_asked_for = self.bindings != "minor" or any(map(tests_import_bindings, self.tested))
        if floor is None and not is_asked_for:
            return None
        return bindings_to_test(self.bindings, self.cuda.toolkit, floor or self.cuda.floor, pin)


@contextmanager
def fresh_testbed(
    python: Python, settings: Mapping[str, str | None] | None = None, kept_at: Path | None = None
) -> Iterator[Testbed]:
    """It is removed after the `with` block, unless it is to be `kept_at` a path."""
    if kept_at:
        yield Testbed(Environment.create(kept_at, python).path, settings or {})
    else:
        with temporary_environment(python) as environment:
            yield Testbed(environment.path, settings or {})


def install(
    testbed: Testbed,
    trial: Trial,
    more: Iterable[DeclaredRequirement] = (),
    uv_options: Iterable[str] = (),
    bindings_pin: SpecifierSet | None = None,
    *,
    has_torch: bool = False,
) -> list[DeclaredRequirement]:
    """Install the trial's torch, bindings and wheels, and `more`. Returns what was asked for."""
    resolver, torch = trial.resolver, [] if has_torch else trial.torch_requirements
    if torch:
        # On its own and first, because its pins decide what the rest may be.
        choice = TorchChoice(
            f"the trial of {trial.variant}", trial.cuda, for_build=False, resolver=resolver
        )
        uv_options = [*uv_options, *choice.options(torch, testbed)]
        with choice.explaining(torch):
            purpose = f"install torch for {trial.variant}"
            resolver.install(testbed, torch, *uv_options, sets_torch=True, purpose=purpose)
        installed = distributions(name="torch", path=[str(testbed.site_packages)])
        needs = (Requirement(line) for one in installed for line in one.requires or ())
        bindings_pin = pin_on(needs, "cuda-bindings")
    wanted, asked = [], [*more, *trial.group_requirements]
    if (allowed := trial.bindings_range(bindings_pin)) is not None:
        # First in the list, because uv gives the first its newest release.
        bindings = f"cuda-bindings{allowed}"
        wanted.append(
            install_oldest_bindings(testbed, bindings) if trial.bindings == "floor" else bindings
        )
    for package, wheel in trial.wheels.items():
        for_tests = names_for_tests(trial.cuda.variant) if package in trial.tested else []
        offered = read_metadata(wheel).get_all("Provides-Extra", [])
        extras = [extra for extra in (trial.cuda.variant.label, *for_tests) if extra in offered]
        wanted += [pinned_by_file(wheel, extras), *map(pinned_by_file, files_of(wheel)[1:])]
    if trial.tested:
        wanted.append("pytest")
    asked = [*declared_by("the job", wanted), *asked]
    lines = (str(declared.requirement) for declared in asked)
    with scratch_folder() as folder:
        if allowed is None and bindings_pin is None:  # a dependency may yet bring them
            write_text(limit := folder / "major.txt", f"cuda-bindings=={trial.cuda.major}.*\n")
            uv_options = [*uv_options, f"--constraint={limit.as_uri()}"]
        resolver.install(
            testbed,
            [*lines, *torch],
            *uv_options,
            wheels=trial.files,
            sets_torch=bool(torch),
            purpose=f"install under CUDA {trial.cuda.major}",
        )
    return asked


def floors_of(wheel: Path) -> Mapping[Variant, str | None]:
    """The oldest bindings that each variant takes. Empty for a wheel of no one major."""
    with merger_errors():
        if manifest := read_manifest(wheel):
            return {build.variant: build.floor for build in manifest.builds}
        stamp = read_stamp(wheel)
    return {stamp.variant: stamp.bindings_floor} if stamp else {}


def stamps_of(wheel: Path) -> list[Stamp]:
    manifest = read_manifest(wheel)
    stamps = [build.stamp for build in manifest.builds] if manifest else [read_stamp(wheel)]
    return list(filter(None, stamps))


def links_torch(wheel: Path) -> bool:
    has_floor = any(stamp.torch_floor for stamp in stamps_of(wheel))
    return has_floor or any(variant.torch for variant in floors_of(wheel))


def files_of(wheel: Path) -> list[Path]:
    """`wheel`, and then the rest of its split set."""
    with merger_errors():
        return wheels_of(wheel)
