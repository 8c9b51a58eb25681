"""The default builder: it builds as the local one does, but only what the cache lacks."""

import os
import sys
from collections import Counter
from pathlib import Path

from wheelweld.buildcache.build_dir import CachedBuildDir
from wheelweld.buildcache.build_graph import BuildGraph
from wheelweld.buildcache.build_record import (
    BuildKey,
    BuildRecord,
    build_key,
    command_key,
    requirements_key,
)
from wheelweld.buildcache.compile_commands import update_compile_commands
from wheelweld.buildcache.context import CachedContext
from wheelweld.buildcache.dynamic_requires import fill_environment
from wheelweld.buildcache.observed_inputs import OutsideCheck
from wheelweld.buildcache.patching import NeedsBackendError, patch
from wheelweld.buildcache.step_store import prune, stored_steps
from wheelweld.buildcache.workers import Workers
from wheelweld.buildhooks.journal import COMMAND, Invocation
from wheelweld.buildhooks.locks import wait_until_idle
from wheelweld.building.build_progress import output_of
from wheelweld.building.builder import Artifact, Builder, BuildRequest
from wheelweld.building.builders.local.attempts import Attempt, until_complete
from wheelweld.building.builders.local.builder import LocalBuilder
from wheelweld.building.journal import Journal
from wheelweld.building.spec import CachePolicy, Options
from wheelweld.building.toolchain import MachineToolchains, Toolchain
from wheelweld.config.project import Project
from wheelweld.config.settings import SYSROOT
from wheelweld.console import Progress
from wheelweld.environments.cache import is_still_whole, locked
from wheelweld.errors import WheelweldError
from wheelweld.files import link_or_copy, remove_tree, sha256
from wheelweld.memos import serialize
from wheelweld.secrets import holds_secret, mask_values

_SETUPTOOLS = "setuptools.build_meta"
_FIRST_ATTEMPT = Attempt(patch_cython_and_setuptools=True)

Built = tuple[BuildRecord, Counter[str]]  # with the number of steps of each kind that ran


def local_builder(
    project: Project, options: Options, progress: Progress, workers: Workers | None = None
) -> Builder:
    """The builder of wheels for this machine, with the cache around it unless that is off."""
    machine = MachineToolchains(options.pythons, progress)

    def toolchain_for(request: BuildRequest) -> Toolchain:
        asked_for = options.toolchain or request.spec.package.settings.toolchain
        if asked_for == SYSROOT and request.toolkit and sys.platform == "linux":
            from wheelweld.building.builders.sysroot.toolchains import sysroot_toolchain

            return sysroot_toolchain(request, progress)
        return machine.for_request(request)

    local = LocalBuilder(toolchain_for, progress, repair=options.repair)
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
        self._command_key = command_key()
        self._outside = OutsideCheck()
        self._refreshed: set[Path] = set()
        self._begun: set[Path] = set()  # a build that lacked a part of CUDA is run again with it

    def build(self, request: BuildRequest, output_dir: Path) -> Artifact:
        toolchain = self._local.toolchain_for(request)
        build_dir, label = CachedBuildDir.of(request, toolchain.python), request.label
        with locked(
            build_dir.path, lambda: self._progress.note(f"{label}: waiting for another build of it")
        ):
            wait_until_idle(str(build_dir.busy))
            record, steps_run = BuildRecord.load(build_dir.record), Counter[str]()
            attempt = record.attempt if record else _FIRST_ATTEMPT
            context = CachedContext(request, toolchain, attempt, self._workers)
            key = build_key(context, self._command_key)
            reason = self._why_build(context, record, key)
            if record and not reason:
                self._progress.note(f"{label}: up to date")
            else:
                self._begun.add(build_dir.path)
                output = output_of(request, build_dir.log, build_dir.journal)
                with self._progress.task(f"{label}: {reason}", output):
                    last = record
                    record, steps_run = self._patch_or_build(context, last, key)
                    if self._workers and not (last and record.has_outside_inputs_of(last)):
                        _require_whole_toolkit(request)
                    record.save(build_dir.record)
                self._outside.forget()  # a build may have changed them
            compile_commands = None
            if self._checkout:
                compile_commands = update_compile_commands(self._checkout, context, record.compiles)
            if self._workers and record.attempt == _FIRST_ATTEMPT:
                _warm_up(self._workers, context, record)
            if self._workers and request.toolkit:
                self._workers.toolkits.add(request.toolkit.root)
            # Under the lock: another run may build there the moment that it is free.
            path = _link_into(Path(record.artifact), output_dir)
        return Artifact(
            path=path,
            built_with=record.built_with,
            tools_used=record.tools_used,
            reason=reason,
            steps_run=steps_run,
            compile_commands=compile_commands,
            discovered=[request.snapshot.original(name) for name in record.observed.discovered],
        )

    def repair(self, request: BuildRequest, built: Artifact, output_dir: Path) -> Path:
        return self._local.repair(request, built, output_dir)

    def _why_build(
        self, context: CachedContext, record: BuildRecord | None, key: BuildKey
    ) -> str | None:
        if record is None:
            if context.build_dir.record.exists():
                return "the record of the last build cannot be read"
            if context.build_dir.path in self._begun:
                return "another attempt"
            has_begun = context.build_dir.log.exists()
            return "the last build did not finish" if has_begun else "first build"
        if context.request.forced_version:
            return f"another major has the version {context.request.forced_version}"
        key = record.with_requirements(key, context.request)
        if stale := record.why_stale(key, context.request, self._outside):
            return stale
        if not self._policy.steps:
            return "--refresh was given"
        return None if self._policy.results else "its requirements are resolved anew"

    def _patch_or_build(
        self, context: CachedContext, record: BuildRecord | None, key: BuildKey
    ) -> Built:
        request, build_dir, heading = context.request, context.build_dir, ""
        if record and self._policy.results and not request.forced_version:
            try:
                return patch(context, record, record.with_requirements(key, request), self._outside)
            except NeedsBackendError as reason:
                heading = f"The backend runs, as {reason}\n"
        build_dir.path.mkdir(exist_ok=True)
        build_dir.log.write_bytes(os.fsencode(heading))
        if not self._policy.steps:
            self._discard_steps(build_dir)

        def run(attempt: Attempt) -> Built:
            # A worker that cannot be observed would not say so.
            is_warm = record and record.attempt.observe and attempt == _FIRST_ATTEMPT
            workers = self._workers if is_warm else None
            return self._run_backend(
                CachedContext(request, context.toolchain, attempt, workers), key
            )

        try:
            return until_complete(request, _FIRST_ATTEMPT, run, context.journal, self._progress)
        finally:
            _remove_what_holds_secrets(build_dir)

    def _discard_steps(self, build_dir: CachedBuildDir) -> None:
        remove_tree(build_dir.steps)
        # Only the first Python discards the steps that they all share.
        with locked(build_dir.shared):
            if build_dir.shared not in self._refreshed:
                self._refreshed.add(build_dir.shared)
                remove_tree(build_dir.shared)

    def _run_backend(self, context: CachedContext, key: BuildKey) -> Built:
        from wheelweld.building.builders.local.backend import Backend  # `build` is slow to import

        request, build_dir = context.request, context.build_dir
        build_dir.record.unlink(missing_ok=True)
        build_dir.empty_scratch()
        backend = Backend(context, context.run_hook)
        dynamic = fill_environment(context, backend, key, reuse=self._policy.results)
        built_with, by_path = context.built_with(), context.environment.by_path()
        key = key | requirements_key(request, built_with, by_path.values())
        artifact = backend.build(dynamic.requirements)

        journal = context.journal()
        for line in journal.unsupported_libraries():
            self._progress.note(f"{request.label}: {line}")
        wheel_journal = journal.of_last_hook()
        steps = stored_steps(wheel_journal, build_dir.steps)
        observed = dynamic.observed.followed_by(
            context.observed(wheel_journal, steps), request.snapshot
        )
        observed.why_uncacheable.extend(
            f"took {name} from a folder" for name, path in by_path.items() if path.is_dir()
        )
        # Only a stamp gives a patched wheel the order and dates of a built one.
        if request.toolkit and not observed.why_uncacheable:
            graph = BuildGraph.of(wheel_journal, steps, build_dir, artifact)
            if graph:
                graph.used_by_backend += dynamic.used_by_backend
                graph.save(build_dir.graph)
        prune(build_dir.steps, journal)
        compiles = [step.invocation for step in wheel_journal.steps if step.kind == "compile"]
        record = BuildRecord(
            key=key,
            observed=observed,
            attempt=context.attempt,
            built_with=built_with,
            tools_used=context.tools_used(journal, artifact),
            compiles=[Invocation(*fields) for fields in mask_values([*map(list, compiles)])],
            artifact=str(artifact),
            digest=sha256(artifact),
        )
        return record, context.steps_run(journal)


def _require_whole_toolkit(request: BuildRequest) -> None:
    """Under --watch, a round does not begin by looking at its thousands of files."""
    if request.toolkit and not is_still_whole(request.toolkit.root):
        raise WheelweldError(
            "this toolkit was damaged while --watch ran",
            fix="save again, and it is fetched anew",
            file=request.toolkit.root,
        )


def _remove_what_holds_secrets(build_dir: CachedBuildDir) -> None:
    """A command with a token in it is in the journal, and in what CMake or Meson wrote."""
    journal = Journal.read(build_dir.journal)
    commands = [step.invocation for step in journal.steps] + journal.failed
    others = [line for _, _, line, _ in journal.entries[COMMAND]]
    others += [seen.git_commands for seen in journal.observations]
    if holds_secret(serialize([[call.argv, call.variables] for call in commands] + others)):
        for folder in (build_dir.source, build_dir.backend_build, build_dir.temporary):
            remove_tree(folder)
        build_dir.journal.unlink()
        build_dir.graph.unlink(missing_ok=True)


def _link_into(file: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / file.name).unlink(missing_ok=True)
    link_or_copy(file, folder / file.name)
    return folder / file.name


def _warm_up(workers: Workers, context: CachedContext, record: BuildRecord) -> None:
    """Have the worker ready for the next edit."""
    precompiled = [*map(str, context.build_dir.precompiled.glob("*"))]  # a patch may write one
    if worker := workers.warm_one(context.environment.venv.python):
        worker.warm([], [], precompiled)
        return
    context = CachedContext(context.request, context.toolchain, record.attempt, workers)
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
    files = [*record.observed.outside.files, *precompiled]
    with context.worker() as worker:
        worker.warm(modules, graph.pxds if graph else [], files)
        worker.is_warm = True
