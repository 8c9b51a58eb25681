"""The builder that runs a build backend on this machine, from nothing, in a temporary folder.

`--no-cache` uses it. A default build runs `buildcache.builder.CachedBuilder`.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from wheelweld import files, process
from wheelweld.building.binary_guards import may_ship_native_code
from wheelweld.building.build_progress import output_of
from wheelweld.building.builder import Artifact, BuildRequest
from wheelweld.building.builders.local.attempts import Attempt, until_complete
from wheelweld.building.builders.local.build_dir import BuildDir
from wheelweld.building.builders.local.context import BuildContext
from wheelweld.building.diagnosis import BuildFailedError
from wheelweld.building.journal import Journal
from wheelweld.building.toolchain import Toolchain
from wheelweld.console import Progress
from wheelweld.environments.virtual import temporary_entry


class LocalBuilder:
    def __init__(
        self,
        toolchain_for: Callable[[BuildRequest], Toolchain],
        progress: Progress,
        *,
        repair: bool = False,
    ) -> None:
        self.toolchain_for = toolchain_for
        self._progress = progress
        self._repair = repair

    def build(self, request: BuildRequest, output_dir: Path) -> Artifact:
        toolchain, reason = self.toolchain_for(request), "--no-cache was given"
        with temporary_entry(toolchain.python) as folder, ExitStack() as stack:
            build_dir = BuildDir(folder)
            output = output_of(request, build_dir.log, build_dir.journal)
            stack.enter_context(self._progress.task(f"{request.label}: {reason}", output))

            def run(attempt: Attempt) -> Artifact:
                context = BuildContext(request, toolchain, build_dir, attempt)
                built, journal = _run_backend(context), context.journal()
                used, steps_run = context.tools_used(journal, built), context.steps_run(journal)
                discovered = [
                    Path(file) for report in journal.mirror_reports for file in report.read
                ]
                return Artifact(
                    built, context.built_with(), used, reason, steps_run, None, discovered
                )

            try:
                read_journal = partial(Journal.read, build_dir.journal)
                artifact = until_complete(request, Attempt(), run, read_journal, self._progress)
            except BuildFailedError as error:
                error.move_log(_save_log(build_dir.log))
                raise
            return replace(artifact, path=files.copy_into(artifact.path, output_dir))

    def repair(self, request: BuildRequest, built: Artifact, output_dir: Path) -> Path:
        if not self._repair:
            return built.path
        from wheelweld.building.repair import repair_wheel  # pyelftools is slow to import

        with self._progress.task(f"{request.label}: repair"):
            return repair_wheel(
                built.path,
                output_dir,
                siblings=request.sibling_wheels,
                exclude=built.tools_used.required_libraries,
                allow_native=may_ship_native_code(request.spec.package),
            )


def _run_backend(context: BuildContext) -> Path:
    from wheelweld.building.builders.local.backend import Backend  # `build` is slow to import

    context.build_dir.empty_scratch()
    backend, environment = Backend(context, partial(_run_hook, context)), context.environment
    environment.create()
    static = backend.static_requires()
    environment.install(static, refresh=True)
    if dynamic := backend.dynamic_requires():
        environment.install(static + dynamic)
    environment.verify()
    return backend.build(dynamic)


def _run_hook(
    context: BuildContext, command: Sequence[str], cwd: Path, extra: Mapping[str, str]
) -> None:
    settings = context.hook_settings.as_variables()
    variables = {**context.variables, **extra, **settings}
    process.run(command, cwd=cwd, env=variables, log=context.build_dir.log)


def _save_log(log: Path) -> Path:
    descriptor, saved = tempfile.mkstemp(prefix="wheelweld-", suffix=".log")
    os.close(descriptor)
    return Path(shutil.copyfile(log, saved))
