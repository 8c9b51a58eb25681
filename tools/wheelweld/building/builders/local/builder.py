"""The builder that runs a build backend on this machine, from nothing, in a temporary folder."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from wheelweld import files, process
from wheelweld.building.builder import Artifact, BuildRequest
from wheelweld.building.builders.local.build_dir import BuildDir
from wheelweld.building.builders.local.context import BuildContext
from wheelweld.building.diagnosis import BuildFailedError
from wheelweld.building.toolchain import Toolchain
from wheelweld.console import Progress
from wheelweld.environments.scratch import scratch_folder

_NO_COMPILER_CACHE = {"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1"}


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
        with scratch_folder() as folder, self._progress.task(f"{request.label}: {reason}"):
            context = BuildContext(request, toolchain, BuildDir(folder))
            try:
                built = _run_backend(context)
            except BuildFailedError as error:
                raise error.outliving_its_folder(_save_log(context.build_dir.log)) from error
            journal = context.journal()
            return Artifact(
                files.copy_into(built, output_dir),
                context.built_with(),
                context.tools_used(journal),
                reason,
                context.steps_run(journal),
            )

    def repair(self, request: BuildRequest, built: Path, output_dir: Path) -> Path:
        if not self._repair:
            return built
        from wheelweld.building.repair import repair_wheel  # pyelftools is slow to import

        with self._progress.task(f"{request.label}: repair"):
            return repair_wheel(built, output_dir, siblings=request.sibling_wheels)


def _run_backend(context: BuildContext) -> Path:
    from wheelweld.building.builders.local.backend import Backend  # `build` is slow to import

    context.build_dir.empty_scratch()
    backend, environment = Backend(context, partial(_run_hook, context)), context.environment
    environment.create()
    static = backend.static_requires()
    environment.install(static, upgrade=True)
    if dynamic := backend.dynamic_requires():
        environment.install(static + dynamic)
    environment.verify()
    return backend.build()


def _run_hook(
    context: BuildContext, command: Sequence[str], cwd: Path, extra: Mapping[str, str]
) -> None:
    settings = context.hook_settings.as_variables()
    variables = {**context.variables, **_NO_COMPILER_CACHE, **extra, **settings}
    process.run(command, cwd=cwd, env=variables, log=context.build_dir.log)


def _save_log(log: Path) -> Path:
    descriptor, saved = tempfile.mkstemp(prefix="wheelweld-", suffix=".log")
    os.close(descriptor)
    return Path(shutil.copyfile(log, saved))
