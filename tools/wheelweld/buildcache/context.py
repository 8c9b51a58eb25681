"""One cached build: a local build whose folder stays, and whose hooks use the step store."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from wheelweld import process
from wheelweld.buildcache.build_dir import CachedBuildDir
from wheelweld.buildcache.observed_inputs import ObservedInputs
from wheelweld.buildcache.step_store import StoredStep, stored_steps
from wheelweld.buildcache.workers import Launch, Worker, Workers, worker_for
from wheelweld.buildhooks import worker_protocol
from wheelweld.buildhooks.settings import CacheSettings, Settings
from wheelweld.building.builder import BuildRequest
from wheelweld.building.builders.local.attempts import Attempt
from wheelweld.building.builders.local.context import BuildContext
from wheelweld.building.hook_setup import hooks_digest
from wheelweld.building.journal import Journal
from wheelweld.building.toolchain import Toolchain
from wheelweld.environments.cache import locked
from wheelweld.environments.cached import CachedEnvironment
from wheelweld.memos import cache_key
from wheelweld.secrets import mask_bytes

_CYTHON_SOURCE = re.compile(r"Cython/[^,]*(?<!\.so)(?<!\.py[cd]),")


class CachedContext(BuildContext):
    """`workers` are those that stay warm between builds, under --watch."""

    build_dir: CachedBuildDir

    def __init__(
        self,
        request: BuildRequest,
        toolchain: Toolchain,
        attempt: Attempt,
        workers: Workers | None,
    ) -> None:
        super().__init__(request, toolchain, CachedBuildDir.of(request, toolchain.python), attempt)
        self.workers = workers
        self.control_folders: list[str] = []  # through which the front end spoke to each hook
        key = {"wheelweld": hooks_digest(), "uv.lock or [tool.uv]": request.resolver.fingerprint}
        self.cached_environment = CachedEnvironment(
            self.build_dir.environment, toolchain.python, key
        )

    def run_hook(self, command: Sequence[str], cwd: Path, extra: Mapping[str, str]) -> None:
        """Run one hook of the backend."""
        self.control_folders.append(command[-1])
        settings, log = self.settings(), self.build_dir.log
        if not self.workers:
            variables = {**self.variables, **extra, **settings.as_variables()}
            process.run(command, cwd=cwd, env=variables, log=log)
            return
        start = log.stat().st_size
        task = worker_protocol.HOOK, str(cwd), command[1:], dict(extra)
        with self.worker() as worker:
            worker.is_warm = False
            with worker.running(settings, log, [task]) as statuses:
                pass  # there is nothing to do meanwhile
        log.write_bytes(mask_bytes(printed := log.read_bytes()))
        if status := statuses[0]:
            raise process.CommandError(command, status, os.fsdecode(mask_bytes(printed[start:])))

    def settings(self) -> Settings:
        build_dir = self.build_dir
        cache = CacheSettings(
            store=str(build_dir.steps),
            cython_salt=cache_key(hooks_digest(), self._cython_digest()),
            compiler_salt=hooks_digest(),
            home=str(build_dir.path),
        )
        if self.request.toolkit:
            with locked(build_dir.shared):
                build_dir.shared.mkdir(exist_ok=True)
            cache = cache._replace(shared=str(build_dir.shared))
        if self.hook_settings.has_many_modules:
            cache = cache._replace(precompiled=str(build_dir.precompiled))
        return self.hook_settings._replace(
            cache=cache, patch_cython_and_setuptools=self.attempt.patch_cython_and_setuptools
        )

    def observed(
        self, journal: Journal, steps: list[StoredStep] | None = None, *, is_patch: bool = False
    ) -> ObservedInputs:
        if steps is None:
            steps = stored_steps(journal, self.build_dir.steps)
        snapshot = self.request.snapshot
        observed = ObservedInputs.of(journal, steps, snapshot, self.build_dir, self.control_folders)
        has_only_packed = is_patch and not journal.lines
        if journal.observations or has_only_packed:
            return observed
        return replace(observed, why_uncacheable=["could not be observed"])

    def worker(self) -> AbstractContextManager[Worker]:
        # Each request brings its own settings; these are for the worker's start alone.
        settings = self.settings()
        assert settings.cache
        settings = settings._replace(
            is_worker=True, job_slots=[], cache=settings.cache._replace(cython_salt="")
        )
        python, identity = self.environment.venv.python, self.cached_environment.identity
        launch = Launch(python, self.build_dir.path, identity, self.variables, settings)
        return worker_for(launch, self.workers)

    def _cython_digest(self) -> str:
        """Of its sources, which are the same in its wheel for each Python."""
        records = self.environment.venv.site_packages.glob("[cC]ython-*.dist-info/RECORD")
        lines = (line for record in records for line in record.read_text("utf-8").splitlines())
        return cache_key(sorted(filter(_CYTHON_SOURCE.match, lines)))
