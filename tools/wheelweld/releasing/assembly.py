"""Which builds make a release: each package's sdist, and its wheel for each target."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from merge_wheels import Variant
from merge_wheels._formats.names import split_project
from wheelweld.buildcache.builder import CachedBuilder
from wheelweld.buildcache.container_steps import ContainerStepCache
from wheelweld.building import archives
from wheelweld.building.builder import Artifact, Builder, BuildRequest, PureWheelError
from wheelweld.building.builders.cibuildwheel.builder import CibuildwheelBuilder
from wheelweld.building.builders.local.builder import LocalBuilder
from wheelweld.building.builders.sysroot.builder import SysrootBuilder
from wheelweld.building.builders.sysroot.toolchains import sysroot_toolchain
from wheelweld.building.distributions import Distribution, read_distribution
from wheelweld.building.flow import Flow, NeedsEachMajorError
from wheelweld.building.platform_tags import with_installable_siblings
from wheelweld.building.spec import NO_CACHE, BuildSpec, CachePolicy, Options
from wheelweld.building.toolchain import Toolchain
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package, Project
from wheelweld.config.settings import SYSROOT
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.environments.pythons import Python, find_python
from wheelweld.errors import WheelweldError, combined, parts_of
from wheelweld.releasing import sdists
from wheelweld.releasing.builders import builder_for
from wheelweld.sources.components import looks_compiled
from wheelweld.sources.snapshot import snapshot_of_sdist
from wheelweld.testing.testbed import files_of


class Assembly:
    """Builds packages into `scratch`. Each must come after its siblings."""

    def __init__(
        self,
        project: Project,
        scratch: Path,
        commit: str | None,
        output_dir: Path,
        progress: Progress,
        *,
        builder: str | None,
        use_cache: bool,
        jobs: int | None = None,
    ) -> None:
        self.finished: list[Distribution] = []
        self._majors = project.versions.cuda
        self._scratch = scratch
        self._progress = progress
        self._left_out: dict[Package, list[str]] = defaultdict(list)
        # Requirements are resolved anew, or parts from caches of different ages would differ.
        policy = CachePolicy(results=False) if use_cache else NO_CACHE
        options = Options(
            jobs=jobs,
            cache=policy,
            use_own_toolkit=False,
            committed_only=True,
            follow_uv_project=False,
            commit=commit,
        )
        self._flow = Flow(project, options, scratch, output_dir, progress)
        self._python = find_python()
        self._here = _PortableBuilder(self._python, policy, progress)
        self._policy = policy
        self._asked_for = builder
        self._pure_wheels: dict[Package, Distribution | None] = {}
        self._pure_on: dict[Package, set[Target]] = defaultdict(set)

    def recall_nvcc(self, package: Package) -> None:
        """Spare a first attempt without nvcc, if an earlier command saw it look for that."""
        self._flow.inputs.recall_nvcc(package)

    def build_sdist(self, package: Package) -> Distribution:
        # A setup.py may cythonize whatever it is asked for, so this build gets a toolkit too.
        variant = self._flow.inputs.to_build(package, self._variants_of(package))[-1]
        spec = BuildSpec(package, variant, self._python.version, kind="sdist")
        try:
            sdist = self._build([spec], self._here)
        except NeedsEachMajorError:
            return self.build_sdist(package)
        source = archives.unpack_sdist(sdist.path, self._scratch / "sdists" / package.name)
        sdists.require_backend(package, source)
        snapshot = snapshot_of_sdist(package, source)
        self._left_out[package] = sdists.left_out(self._flow.inputs.snapshot(package), snapshot)
        self._flow.inputs.substitute(package, snapshot)
        self.finished.append(sdist)
        return sdist

    def is_pure(self, package: Package) -> bool:
        """Whether one wheel serves every major and platform. Its sdist, if any, must be built."""
        if package not in self._pure_wheels:
            with self._blaming_the_sdist(package):
                compiles = self._flow.inputs.needs_toolkit(package)
                self._pure_wheels[package] = None if compiles else self._pure_wheel(package)
        return self._pure_wheels[package] is not None

    def may_compile(self, package: Package) -> bool:
        """If so, that it is pure for one target says nothing of another. Ask after `is_pure`."""
        if not all(done.is_portable for done in self.finished if done.name == package.name):
            return True
        is_only_per_major = package.settings.per_major and not looks_compiled(package)
        return not (self.is_pure(package) or is_only_per_major)

    def pure_on(self, package: Package) -> frozenset[str]:
        """The labels of the targets for which its build came out pure."""
        return frozenset(target.label for target in self._pure_on[package])

    def build_wheels(self, package: Package, targets: Sequence[Target]) -> None:
        """Those that are not finished yet. With no sdist, they are built from the checkout."""
        wheel = self._pure_wheels[package] if self.is_pure(package) else None
        if wheel and wheel not in self.finished:
            self.finished.append(wheel)
            self._pure_on[package].add(Target(host_platform(), self._python.version))
        with self._blaming_the_sdist(package):
            try:
                self._build_wheels(package, targets)
            except NeedsEachMajorError:  # it compiles for this target only
                self._build_wheels(package, targets)
        # A build that lists its sources by a wildcard would not have missed them.
        if sources := sdists.sources_among(self._left_out[package]):
            self._progress.note(f"{package.name}: {sdists.lacking(sources)}")

    def narrow(self, before: Sequence[Target], now: Sequence[Target]) -> None:
        """Drop the wheels of the targets that are left to another part, which builds its own."""
        self.finished = [
            done
            for done in self.finished
            if any(map(done.serves, now)) or not any(map(done.serves, before))
        ]

    @contextmanager
    def _blaming_the_sdist(self, package: Package) -> Iterator[None]:
        try:
            yield
        except WheelweldError as error:
            if not package.settings.sdist:
                raise
            for part in (parts := parts_of(error)):
                sdists.blame(part, package, self._left_out[package])
            raise combined(parts) from error.__cause__

    def _build_wheels(self, package: Package, targets: Sequence[Target]) -> None:
        per_major = self._flow.inputs.is_per_major(package)
        served = self._variants_of(package)
        variants = served if per_major else served[:1]
        holds_binaries, pure_on = False, self._pure_on[package]
        for target in targets:
            serving = [d for d in self.finished if d.name == package.name and d.serves(target)]
            if target in pure_on or not all(wheel.is_portable for wheel in serving):
                continue  # as by an older Python's abi3 wheel
            if serving and not self.may_compile(package):
                if any(other.platform == target.platform for other in pure_on):
                    pure_on.add(target)  # it is built once for all Pythons
                continue
            try:
                wheel = self._build_for(target, package, variants, holds_binaries and not serving)
            except PureWheelError:  # Python code that differs between the majors, or a wrong tag
                if sources := sdists.sources_among(self._left_out[package]):
                    raise WheelweldError(f"{package.name} did not compile {sources[0]}") from None
                wheel = serving[0] if serving else self._build_here(package, variants)
                if not wheel.is_portable:
                    holds_binaries = True
                    wheel = self._build_for(target, package, variants, holds_binaries)
            if wheel.is_portable:
                pure_on.add(target)
            if wheel not in serving:
                self._finish(wheel)

    def _build_for(
        self, target: Target, package: Package, variants: Sequence[Variant], holds_binaries: bool
    ) -> Distribution:
        """Unless it is known that it `holds_binaries`, a pure wheel raises `PureWheelError`."""
        builder: Builder
        progress, is_cross = self._progress, False
        if builder_for(package, target, self._asked_for) == SYSROOT:
            local = _local(partial(sysroot_toolchain, progress=progress), self._policy, progress)
            builder = SysrootBuilder(local, progress, accept_pure=holds_binaries)
            is_cross = target.platform != host_platform()
        else:
            step_cache = ContainerStepCache() if self._policy.enabled else None
            builder = CibuildwheelBuilder(progress, step_cache, retag=holds_binaries)
        specs = [
            BuildSpec(package, variant, target.python, target.platform, is_cross=is_cross)
            for variant in variants
        ]
        return self._build(specs, builder)

    def _finish(self, wheel: Distribution) -> None:
        self.finished += [wheel, *map(read_distribution, files_of(wheel.path)[1:])]

    def _pure_wheel(self, package: Package) -> Distribution | None:
        """Only a build tells: C files may be data, and a backend may compile what it fetches."""
        try:
            wheel = self._build_here(package, [None])
        except NeedsEachMajorError:
            return None
        except WheelweldError:
            if not looks_compiled(package):
                raise
            self._progress.note(
                f"{package.name}: it looks compiled, so it is built for each platform"
            )
            return None
        return wheel if wheel.is_portable else None

    def _variants_of(self, package: Package) -> list[Variant]:
        if majors := package.majors_among(self._majors):
            return [cuda.variant for cuda in majors]
        raise package.unserved_error(self._majors)

    def _build_here(self, package: Package, variants: Iterable[Variant | None]) -> Distribution:
        python = self._python.version
        return self._build(
            [BuildSpec(package, variant, python) for variant in variants], self._here
        )

    def _build(self, specs: Sequence[BuildSpec], builder: Builder) -> Distribution:
        (built,) = self._flow.run(specs, builder)
        for note in (note for build in built.builds for note in build.notes):  # the floors found
            self._progress.note(f"{built.package.name}: {note}")
        if (made := read_distribution(built.path)).name != built.package.name:
            raise _unnamed(built.package, made)
        return made


class _PortableBuilder:
    """Sdists and pure wheels are the same wherever they are made, and so need no container."""

    def __init__(self, python: Python, policy: CachePolicy, progress: Progress) -> None:
        self._builder = _local(lambda request: Toolchain.without_compiler(python), policy, progress)

    def build(self, request: BuildRequest, output_dir: Path) -> Artifact:
        request = with_installable_siblings(request, output_dir / "siblings")
        return self._builder.build(request, output_dir)

    def repair(self, request: BuildRequest, built: Artifact, output_dir: Path) -> Path:
        repack = archives.repack_sdist if request.spec.kind == "sdist" else archives.repack_wheel
        return repack(built.path, output_dir)


def _local(
    toolchain_for: Callable[[BuildRequest], Toolchain], policy: CachePolicy, progress: Progress
) -> Builder:
    local = LocalBuilder(toolchain_for, progress)
    return CachedBuilder(local, policy, progress) if policy.enabled else local


def _unnamed(package: Package, made: Distribution) -> WheelweldError:
    if package.settings.wheel_name:
        fix = f"have the backend name it {package.name}"
        if not made.is_wheel:
            fix += ", as its merged wheels are; or set sdist = false in [tool.wheelweld]"
    elif split_project(made.name)[0] == package.name:
        lines = f'[tool.wheelweld]\n    wheel-name = "{package.name}"\n    sdist = false'
        fix = (
            f"for one wheel that serves every major, put these in its pyproject.toml:\n    {lines}"
        )
    elif "project" in package.pyproject:
        fix = f'set name = "{made.name}" in the [project] table of its pyproject.toml'
    else:
        # A [project] table would make setuptools drop each field that it does not call dynamic.
        lines = f'[tool.wheelweld]\n    wheel-name = "{made.name}"'
        fix = f"put these lines in a pyproject.toml beside its setup.py:\n    {lines}"
    cause = f"builds {made.name}, and a release must know that name beforehand"
    return WheelweldError(cause, file=package.path, fix=fix)
