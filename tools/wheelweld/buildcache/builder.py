"""The builder that wraps the local one: it builds only what the cache does not have."""

import os
import time
from collections import Counter
from pathlib import Path

from wheelweld.buildcache.build_graph import BuildGraph
from wheelweld.buildcache.build_record import BuildKey, BuildRecord, build_key, requirements_key
from wheelweld.buildcache.compile_commands import update_compile_commands
from wheelweld.buildcache.context import CachedContext
from wheelweld.buildcache.dynamic_requires import fill_environment
from wheelweld.buildcache.patching import NeedsBackendError, patch
from wheelweld.buildcache.step_records import outside_inputs, prune
from wheelweld.buildcache.workers import Workers
from wheelweld.buildhooks.locks import wait_until_idle
from wheelweld.building.builder import Artifact, Builder, BuildRequest
from wheelweld.building.builders.local.builder import LocalBuilder
from wheelweld.building.diagnosis import BUILT_WITHOUT_HOOKS, BuildFailedError
from wheelweld.building.guards import has_untracked_binaries
from wheelweld.building.spec import CachePolicy, Options
from wheelweld.building.toolchain import MachineToolchains, Toolchain
from wheelweld.config.project import Project
from wheelweld.console import Progress
from wheelweld.environments.cache import locked
from wheelweld.files import link_or_copy, remove_tree, sha256

_SETUPTOOLS = "setuptools.build_meta"

Built = tuple[BuildRecord, Counter[str]]  # with the number of steps of each kind that ran


def local_builder(
    project: Project, options: Options, progress: Progress, workers: Workers | None = None
) -> Builder:
    """The builder for this machine's toolchain, with the cache around it unless that is off."""
    toolchains = MachineToolchains(options.pythons, progress)
    local = LocalBuilder(toolchains.for_request, progress, repair=options.repair)
    if not options.cache.enabled:
        return local
    return CachedBuilder(local, options.cache, progress, checkout=project.root, workers=workers)


class CachedBuilder:
    """`checkout` is the one whose compile_commands.json is to list the builds' compiles."""

    def __init__(
        self,
        local: LocalBuilder,
        policy: CachePolicy,
        progress: Progress,
        *,
        checkout: Path | None = None,
        workers: Workers | None = None,
    ) -> None:
        self._local = local
        self._policy = policy
        self._progress = progress
        self._checkout = checkout
        self._workers = None if os.name == "nt" else workers  # they fork

    def build(self, request: BuildRequest, output_dir: Path) -> Artifact:
        toolchain = self._local.toolchain_for(request)
        context = CachedContext(request, toolchain, self._policy, self._workers)
        build_dir, label = context.build_dir, request.label
        with locked(
            build_dir.path, lambda: self._progress.note(f"{label}: waiting for another build of it")
        ):
            wait_until_idle(str(build_dir.busy))
            key = build_key(context, precompiles=context.precompiles)
            record, steps_run = BuildRecord.load(build_dir.record), Counter[str]()
            reason = self._why_build(context, record, key)
            if record and not reason:
                self._progress.note(f"{label}: up to date")
            else:
                with self._progress.task(f"{label}: {reason}"):
                    record, steps_run = self._patch_or_build(context, record, key)
                    record.save(build_dir.record)
            compile_commands = None
            if self._checkout:
                compile_commands = update_compile_commands(self._checkout, context, record.compiles)
            if self._workers:
                _warm_up(context, record)
            # Under the lock: another run may build there the moment that it is free.
            path = _link_into(Path(record.artifact), output_dir)
        return Artifact(
            path, record.built_with, record.tools_used, reason, steps_run, compile_commands
        )

    def repair(self, request: BuildRequest, built: Path, output_dir: Path) -> Path:
        return self._local.repair(request, built, output_dir)

    def _why_build(
        self, context: CachedContext, record: BuildRecord | None, key: BuildKey
    ) -> str | None:
        if record is None:
            if context.build_dir.record.exists():
                return "the record of the last build is damaged"
            has_begun = context.build_dir.log.exists()
            return "the last build did not finish" if has_begun else "first build"
        if context.request.version:
            return f"another major has the version {context.request.version}"
        if stale := record.why_stale(record.completed(key, context.request)):
            return stale
        if not self._policy.steps:
            return "--refresh was given"
        return None if self._policy.results else "its requirements are resolved anew"

    def _patch_or_build(
        self, context: CachedContext, record: BuildRecord | None, key: BuildKey
    ) -> Built:
        request, heading = context.request, ""
        if record and self._policy.results and not request.version:
            try:
                return patch(context, record, record.completed(key, request))
            except NeedsBackendError as reason:
                heading = f"The backend runs, as {reason}\n"
        context.build_dir.path.mkdir(exist_ok=True)
        context.build_dir.log.write_bytes(os.fsencode(heading))
        try:
            return self._run_backend(request, context.toolchain, key, hook_libraries=True)
        except BuildFailedError as error:
            if not (error.may_be_due_to_hooks and _has_hooked_library(context)):
                raise
        built = self._run_backend(request, context.toolchain, key, hook_libraries=False)
        self._progress.note(f"{request.label}: {BUILT_WITHOUT_HOOKS}")
        return built

    def _run_backend(
        self, request: BuildRequest, toolchain: Toolchain, key: BuildKey, *, hook_libraries: bool
    ) -> Built:
        from wheelweld.building.builders.local.backend import Backend  # `build` is slow to import

        workers = self._workers if hook_libraries else None
        context = CachedContext(
            request, toolchain, self._policy, workers, hook_libraries=hook_libraries
        )
        build_dir = context.build_dir
        build_dir.record.unlink(missing_ok=True)
        build_dir.empty_scratch()
        if not self._policy.steps:
            remove_tree(build_dir.steps)
            remove_tree(build_dir.cythonized)

        backend = Backend(context, context.run_hook)
        dynamic = fill_environment(context, backend, key, reuse=self._policy.results)
        started, built_with = time.time_ns(), context.built_with()
        by_path = context.environment.by_path()
        key = key | requirements_key(request, built_with, by_path.values())
        artifact = backend.build()

        journal = context.journal()
        for line in journal.unsupported_libraries():
            self._progress.note(f"{request.label}: {line}")
        tools_used, untracked = context.tools_used(journal), journal.untracked
        untracked += [f"took {n} from a folder" for n, path in by_path.items() if path.is_dir()]
        if has_untracked_binaries(artifact, tools_used):
            untracked.append("made binaries with no compile seen")
        outside = outside_inputs(
            journal, build_dir.steps, build_dir.own_folders, dynamic.outside, started
        )
        # Only a stamp gives a patched wheel the order and dates of a built one.
        if request.toolkit and not untracked and os.name != "nt":
            sources = request.snapshot.files_in(build_dir.source)
            if graph := BuildGraph.of(journal, build_dir, sources, dynamic.touched):
                graph.save(build_dir.graph)
        prune(build_dir.steps, journal)
        compiles = [step.invocation for step in journal.last_copy().steps if step.kind == "compile"]
        record = BuildRecord(
            key,
            outside,
            untracked,
            built_with,
            tools_used,
            compiles,
            str(artifact),
            sha256(artifact),
        )
        return record, context.steps_run(journal)


def _has_hooked_library(context: CachedContext) -> bool:
    return not {"cython", "setuptools"}.isdisjoint(context.environment.venv.installed())


def _link_into(file: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / file.name).unlink(missing_ok=True)
    link_or_copy(file, folder / file.name)
    return folder / file.name


def _warm_up(context: CachedContext, record: BuildRecord) -> None:
    """Have the worker ready for the next edit."""
    context = CachedContext(context.request, context.toolchain, context.policy, context.workers)
    if not (context.cached_environment.identity and context.environment.venv.exists()):
        return
    system = context.request.spec.package.pyproject.get("build-system", {})
    modules = []
    # Any other backend may want to set things up before it imports setuptools.
    if system.get("build-backend", _SETUPTOOLS).partition(":")[0] == _SETUPTOOLS:
        modules.append(_SETUPTOOLS)
    if "cython" in record.built_with:
        modules.append("Cython")
    graph = BuildGraph.load(context.build_dir.graph)
    files = [*record.outside.files, *map(str, context.build_dir.precompiled.glob("*"))]
    with context.worker() as worker:
        worker.warm(modules, graph.pxds if graph else [], files)
