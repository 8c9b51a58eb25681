"""From source to merged wheel: build, guard, repair, stamp and merge, for `build` and `release`."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from merge_wheels import Stamp, Variant, stamp_wheel
from merge_wheels._editing import replace_metadata_fields, stamp_for_merge
from wheelweld.building import binary_guards, guards, sibling_names
from wheelweld.building.binaries import Binary, cached_binaries
from wheelweld.building.builder import Artifact, Builder, BuildRequest, PureWheelError
from wheelweld.building.delivery import deliver
from wheelweld.building.diagnosis import BuildFailedError
from wheelweld.building.floors import settle_floor
from wheelweld.building.inputs import TOOLKIT, PackageSources
from wheelweld.building.job_slots import JobSlots
from wheelweld.building.merging import merge_builds
from wheelweld.building.one_version import lagging_versions
from wheelweld.building.platform_tags import tagged_for_platform
from wheelweld.building.results import Build, BuiltWheel
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.building.stamps import stamp_of
from wheelweld.config.project import Package, Project
from wheelweld.config.versions import Cuda, admits_python
from wheelweld.console import Progress
from wheelweld.environments.project_resolver import ProjectResolver
from wheelweld.environments.pythons import Python
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import WheelweldError, combined
from wheelweld.wheels import merger_errors


class NeedsEachMajorError(Exception):
    """A package that had no toolkit ran a compiler. From now on, `to_build` says so."""


def build(
    project: Project,
    packages: Iterable[Package],
    output_dir: Path,
    options: Options,
    builder: Builder,
    progress: Progress,
    *,
    verify: Callable[[Sequence[BuiltWheel]], None] | None = None,
) -> list[BuiltWheel]:
    """The wheels of `packages` and of the siblings that they need, or none at all.

    `verify` sees the wheels before they are delivered, and raises to hold them back.
    """
    output_dir = output_dir.resolve()
    if output_dir.exists() and not output_dir.is_dir():
        raise WheelweldError("the output folder is a file", file=output_dir)
    served = _to_build(project, packages, project.versions.select(options.cuda), progress)
    with scratch_folder() as scratch:
        flow = Flow(project, options, scratch, output_dir, progress)
        wheels: list[BuiltWheel] = []
        for python in options.pythons:
            to_build = {
                package: variants
                for package, variants in served.items()
                if python in pythons_of(package, options.pythons)
                and not any(wheel.package == package and wheel.serves(python) for wheel in wheels)
            }
            if len(options.pythons) > 1:
                heading = f"Python {python.version}"
                progress.note(heading if to_build else f"{heading}: nothing more to build")
            wheels += _build_for(python, to_build, flow, builder)
        if verify:
            verify(wheels)
        files = [file for wheel in wheels for file in wheel.files]
        moved = dict(zip(files, deliver(files, output_dir, options.pythons, progress), strict=True))
        return [
            replace(wheel, path=moved[wheel.path], parts=tuple(moved[part] for part in wheel.parts))
            for wheel in wheels
        ]


def _build_for(
    python: Python, to_build: Mapping[Package, Sequence[Variant]], flow: "Flow", builder: Builder
) -> list[BuiltWheel]:
    """Build for one Python, and start again if a package that looked pure compiles."""
    while True:
        specs = [
            BuildSpec(package, variant, python.version)
            for package, variants in to_build.items()
            for variant in flow.inputs.to_build(package, variants)
        ]
        try:
            return flow.run(specs, builder)
        except NeedsEachMajorError:
            continue


def pythons_of(package: Package, pythons: Sequence[Python]) -> Sequence[Python]:
    """Those that it supports. If that is none, the build is left to say what is in the way."""
    return [p for p in pythons if admits_python(package.requires_python, p.version)] or pythons


def _to_build(
    project: Project, packages: Iterable[Package], majors: Sequence[Cuda], progress: Progress
) -> dict[Package, list[Variant]]:
    """Each package with its variants for those of `majors` that it serves, if there are any."""
    wanted, named = list(packages), ", ".join(str(cuda.major) for cuda in majors)
    if not (serving := [package for package in wanted if package.majors_among(majors)]):
        raise wanted[0].unserved_error(majors)
    for package in (package for package in wanted if package not in serving):
        progress.note(f"{package.name}: not built, as it does not serve CUDA {named}")
    served = {p: p.majors_among(majors) for p in project.with_siblings(serving)}
    return {package: [cuda.variant for cuda in own] for package, own in served.items() if own}


class Flow:
    """The builds of one command. Each starts when its siblings are done and a core is free."""

    def __init__(
        self,
        project: Project,
        options: Options,
        scratch: Path,
        output_dir: Path,
        progress: Progress,
    ) -> None:
        self.inputs = PackageSources(project, options, output_dir, progress)
        self._project = project
        self._options = options
        self._scratch = scratch
        self._output_dir = output_dir
        self._progress = progress
        self._job_slots = JobSlots(options.jobs, scratch, progress)
        self._side_by_side: Counter[Package] = Counter()
        self._builds: dict[BuildSpec, Future[Build]] = {}
        self._versions: dict[BuildSpec, str] = {}

    def run(self, specs: Sequence[BuildSpec], builder: Builder) -> list[BuiltWheel]:
        """Build `specs`, and merge those that differ in their variant alone.

        A package must come after its siblings, in `specs` or in an earlier run. A major whose
        build turns out to use torch's C++ ABI is built for its other releases of torch too.
        """
        for package in self._project.with_siblings(spec.package for spec in specs):
            self.inputs.snapshot(package)  # all now, so that they are of one moment
        self._build_all(specs, builder)
        further = {spec: self._for_other_torches(spec) for spec in specs}
        self._build_all([other for others in further.values() for other in others], builder)
        specs = [one for spec, others in further.items() for one in (spec, *others)]
        # A version that holds the time can differ between variants. All get the newest.
        if behind := lagging_versions({spec: self._builds[spec].result().path for spec in specs}):
            self._versions |= behind
            self._build_all(list(behind), builder)
        groups = defaultdict(list)
        for spec in specs:
            groups[replace(spec, variant=None)].append(self._builds[spec].result())
        return [
            merge_builds(spec, tuple(builds), self._options, self._scratch / "merged")
            for spec, builds in groups.items()
        ]

    def _for_other_torches(self, spec: BuildSpec) -> list[BuildSpec]:
        stamp = self._builds[spec].result().stamp
        if not (stamp and stamp.torch):
            return []
        listed = self.inputs.toolkits.cuda(spec.variant).torch_variants
        return [replace(spec, variant=variant) for variant in listed[1:]]

    def _build_all(self, specs: Sequence[BuildSpec], builder: Builder) -> None:
        cancelled = threading.Event()
        self._side_by_side = Counter(spec.package for spec in specs)
        with ThreadPoolExecutor(len(specs) or 1) as pool:
            try:
                for spec in specs:
                    self._builds[spec] = pool.submit(self._build_one, spec, builder, cancelled)
                errors = {
                    spec: error for spec in specs if (error := self._builds[spec].exception())
                }
            finally:
                cancelled.set()  # after Ctrl-C, the builds that still wait must not start
        for spec in errors:
            del self._builds[spec]
        if any(isinstance(error, NeedsEachMajorError) for error in errors.values()):
            raise NeedsEachMajorError
        if errors and all(isinstance(error, PureWheelError) for error in errors.values()):
            raise next(iter(errors.values()))  # the caller knows it by its class
        if errors:
            ours = [error for error in errors.values() if isinstance(error, WheelweldError)]
            raise combined(ours) if ours else next(iter(errors.values()))

    def _build_one(self, spec: BuildSpec, builder: Builder, cancelled: threading.Event) -> Build:
        """Build, guard, repair and stamp."""
        request = self._request(spec)
        folder = self._scratch / f"{spec.label} {spec.python}".replace(" ", "-")
        with self._job_slots.turn(len(request.job_slots)):
            if cancelled.is_set():
                raise KeyboardInterrupt
            started = time.monotonic()
            request, artifact = self._build_with_all_it_needs(spec, request, builder, folder)
            for warning in guards.inspect(request, artifact, self._options.cache):
                self._progress.note(f"{request.label}: {warning}")
            artifact = replace(artifact, path=self._tagged(spec, artifact.path, folder / "tagged"))
            if spec.variant and (torch := artifact.built_with.get("torch")):
                self._progress.note(f"{request.label}: built against torch {torch}")
            path = builder.repair(request, artifact, folder / "repaired")
            if spec.kind == "sdist":
                return Build(artifact, None, path, started, time.monotonic())
            binaries = self._judge_binaries(request, artifact, path)
            stamp, notes = None, list[str]()
            if self.inputs.is_per_major(spec.package):
                stamp, notes = self._stamp(request, artifact, path, binaries)
            path = self._finished(request, path, stamp, folder)
            return Build(artifact, stamp, path, started, time.monotonic(), tuple(notes))

    def _finished(
        self, request: BuildRequest, wheel: Path, stamp: Stamp | None, folder: Path
    ) -> Path:
        """As it goes into the merge, or is delivered."""
        project, package = self._project, request.spec.package
        siblings = [other for other in (*project.packages, *project.left_out) if other != package]
        wheel = sibling_names.requiring_merged_siblings(
            wheel, siblings, request.built_names, folder / "renamed"
        )
        with merger_errors(f"{request.label} built a bad wheel"):
            if stamp:
                write_stamp = stamp_wheel if package.is_the_bindings else stamp_for_merge
                return write_stamp(wheel, stamp, folder)
            # It may have been patched, and must have the order and dates of one that was not.
            return replace_metadata_fields(wheel, {}, folder) if request.toolkit else wheel

    def _stamp(
        self, request: BuildRequest, artifact: Artifact, wheel: Path, binaries: Mapping[str, Binary]
    ) -> tuple[Stamp, list[str]]:
        """With the notes on the floors that were found for it."""
        options, progress = self._options, self._progress
        stamp, on_torch = stamp_of(request, artifact, wheel, binaries, options.commit), list[str]()
        if "torch" in stamp.built_with:
            from wheelweld.building.torch_abi import settle_torch  # its readers are slow to import

            stamp, on_torch = settle_torch(request, stamp, wheel, options.cache, progress)
        stamp, on_bindings = settle_floor(
            self._project, request, stamp, wheel, options, progress, importer=artifact.importer
        )
        return stamp, [*on_torch, *on_bindings]

    def _build_with_all_it_needs(
        self, spec: BuildSpec, request: BuildRequest, builder: Builder, folder: Path
    ) -> tuple[BuildRequest, Artifact]:
        """A build that is seen to lack torch, nvcc or another part of CUDA runs again with it."""
        if request.components != self.inputs.components(spec.package):  # learned while it waited
            request = self._request(spec)
        while True:
            try:
                artifact = builder.build(request, folder / "built")
            except BuildFailedError as error:
                complaint = error.output if error.may_lack_a_file else ""
                if not (needs := self.inputs.learn(request, error.tools_used, complaint)):
                    raise
            else:
                used = artifact.tools_used
                has_abi_tag = request.spec.kind == "wheel" and "-none-" not in artifact.path.name
                if has_abi_tag:
                    used = used._replace(ran_compiler=True)  # where nothing observes, this tells
                had_torch = "torch" in artifact.built_with
                if not (needs := self.inputs.learn(request, used, had_torch=had_torch)):
                    return request, artifact
            if needs == [TOOLKIT]:
                is_per_major = self.inputs.is_per_major(spec.package)
                outcome = "is built for each major" if is_per_major else "gets a toolkit"
                self._progress.note(f"{request.label}: it compiles, so it {outcome}")
                raise NeedsEachMajorError
            self._progress.note(f"{request.label}: it looks for {', '.join(needs)}, and gets that")
            request = self._request(spec)

    def _tagged(self, spec: BuildSpec, built: Path, output_dir: Path) -> Path:
        if spec.kind == "sdist":
            return built
        return tagged_for_platform(spec, built, output_dir, self._options.cache)

    def _judge_binaries(
        self, request: BuildRequest, artifact: Artifact, wheel: Path
    ) -> dict[str, Binary]:
        """After the repair, since that bundles more of them. Returns them."""
        spec = request.spec
        binaries = cached_binaries(spec, wheel, self._options.cache)
        if self._options.is_for_other_machines:
            binary_guards.refuse_native_code(request, binaries, artifact.tools_used)
        if self.inputs.is_per_major(spec.package):
            binary_guards.refuse_add_ons_of_other_majors(request, binaries, artifact.tools_used)
            warnings = binary_guards.inspect_variant(request, binaries)
        else:
            served = spec.package.majors_among(self._project.versions.cuda)
            warnings = binary_guards.inspect_single_build(spec.package, binaries, served)
        for warning in warnings:
            self._progress.note(f"{spec.label}: {warning}")
        return binaries

    def _request(self, spec: BuildSpec) -> BuildRequest:
        """This waits for the builds of the siblings that the package needs."""
        snapshot, components = (
            self.inputs.snapshot(spec.package),
            self.inputs.components(spec.package),
        )
        cuda = toolkit = kernels = None
        # Only a stamp would mark the wheel as unfit for release.
        dev = self._options.dev and self.inputs.is_per_major(spec.package)
        if spec.variant:
            cuda = self.inputs.toolkits.cuda(spec.variant)
            toolkit = self.inputs.toolkit(spec, components)
            if "nvcc" in components:
                kernels = self.inputs.toolkits.kernels(spec, toolkit, snapshot, dev=dev)
        majors = [cuda] if cuda else self._project.versions.select(self._options.cuda)
        siblings, built_names = self._siblings(spec, majors)
        job_slots = self._job_slots.of(spec.package, has_kernels=kernels is not None)
        followed = [spec.package] if self._options.follow_uv_project else []
        return BuildRequest(
            spec=self.inputs.with_torch(spec),
            snapshot=snapshot,
            cuda=cuda,
            toolkit=toolkit,
            components=components,
            kernels=kernels,
            siblings=siblings,
            built_names=built_names,
            job_slots=job_slots,
            own_jobs=max(len(job_slots) // self._side_by_side[spec.package], 1),
            dev=dev,
            # A pure wheel is the same with it as without.
            debug_info=self._options.debug_info and toolkit is not None,
            committed_only=self._options.committed_only,
            output_dir=self._output_dir,
            forced_version=self._versions.get(spec),
            resolver=ProjectResolver(followed, spec.variant),
        )

    def _siblings(
        self, spec: BuildSpec, majors: Sequence[Cuda]
    ) -> tuple[dict[str, Path | None], dict[str, str]]:
        """`BuildRequest.siblings` and `BuildRequest.built_names`."""
        needed = self._project.siblings_of(spec.package)
        siblings: dict[str, Path | None] = {}
        built_names = {}
        for other in self._project.packages:
            # Under a major that it does not serve, the index's will do.
            if other == spec.package or not (served := other.majors_among(majors)):
                continue
            suffixed = (f"{other.name}-{cuda.variant}" for cuda in served)
            for name in filter(other.is_named, [other.name, *suffixed]):
                siblings.setdefault(name, None)
            if other in needed:
                wheel = self._sibling_wheel(other, spec)
                name = sibling_names.name_of_build(other, wheel)
                siblings[name] = wheel
                if name != other.name:
                    built_names[other.name] = name
        return siblings, built_names

    def _sibling_wheel(self, sibling: Package, spec: BuildSpec) -> Path:
        """Its unmerged wheel of the same variant, or else its last: one of the two may be pure."""
        built = [s for s in [*self._builds] if s.package == sibling and s.kind == "wheel"]
        of_major = spec.variant and spec.variant.of_major
        fitting = [other for other in built if other.variant == spec.variant]
        fitting = fitting or [other for other in built if other.variant == of_major] or built
        wheels = [self._builds[other].result().artifact.path for other in fitting]
        if target := spec.target:
            from wheelweld.building.distributions import installed_on, read_distribution

            wheels = [one.path for one in installed_on(target, map(read_distribution, wheels))]
        if not wheels:
            raise WheelweldError(
                f"needs {sibling.name}, which has no wheel for {target or 'any target'}",
                file=spec.package.pyproject_file,
                fix="make its requires-python no wider than its siblings'",
            )
        return wheels[-1]
