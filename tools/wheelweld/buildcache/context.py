"""One cached build: a local build whose folder stays, and whose hooks use the step store."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from wheelweld import process
from wheelweld.buildcache.build_dir import CachedBuildDir
from wheelweld.buildcache.workers import Launch, Worker, Workers, worker_for
from wheelweld.buildhooks import worker_protocol
from wheelweld.buildhooks.settings import CacheSettings, Settings
from wheelweld.building.builder import BuildRequest
from wheelweld.building.builders.local.context import BuildContext
from wheelweld.building.hook_setup import hooks_digest
from wheelweld.building.spec import CachePolicy
from wheelweld.building.toolchain import Toolchain
from wheelweld.environments.cache import locked
from wheelweld.environments.cached import CachedEnvironment
from wheelweld.memos import cache_key

_WORTH_PRECOMPILING = 4  # modules
_CYTHON_SOURCE = re.compile(r"Cython/[^,]*(?<!\.so)(?<!\.py[cd]),")


class CachedContext(BuildContext):
    """`workers` are those that stay warm between builds, under --watch."""

    build_dir: CachedBuildDir

    def __init__(
        self,
        request: BuildRequest,
        toolchain: Toolchain,
        policy: CachePolicy,
        workers: Workers | None,
        *,
        hook_libraries: bool = True,
    ) -> None:
        super().__init__(request, toolchain, CachedBuildDir.of(request, toolchain.python))
        self.policy = policy
        self.workers = workers
        self._hook_libraries = hook_libraries
        self.cached_environment = CachedEnvironment(
            self.build_dir.environment, toolchain.python, {"wheelweld": hooks_digest()}
        )

    @cached_property
    def precompiles(self) -> bool:
        """Whether Python.h is precompiled. ccache cannot cache that, and yields only to --dev."""
        modules = sum(path.suffix == ".pyx" for path in self.request.snapshot.files)
        return modules >= _WORTH_PRECOMPILING and (self.request.dev or not _find_launcher())

    def run_hook(self, command: Sequence[str], cwd: Path, extra: Mapping[str, str]) -> None:
        """Run one hook of the backend."""
        _, script, _, control_folder = command  # how pyproject-hooks calls a hook
        settings, log = self.settings(os.path.dirname(script), control_folder), self.build_dir.log
        if not self.workers:
            variables = {**self._variables_for_cache(), **extra, **settings.as_variables()}
            process.run(command, cwd=cwd, env=variables, log=log)
            return
        start = log.stat().st_size
        with self.worker() as worker:
            task = worker_protocol.HOOK, str(cwd), command[1:], dict(extra)
            (status,) = worker.run(settings, log, [task])
        if status:
            raise process.CommandError(command, status, os.fsdecode(log.read_bytes()[start:]))

    def settings(self, *own_folders: str) -> Settings:
        build_dir, scripts = self.build_dir, self.request.snapshot.script_digests()
        cache = CacheSettings(
            store=str(build_dir.steps),
            cython_salt=cache_key(hooks_digest(), self._cython_digest(), scripts),
            compiler_salt=cache_key(hooks_digest(), self.toolchain.compiler),
            own_folders=[str(build_dir.path), *own_folders],
            home=str(build_dir.path),
        )
        if self.request.toolkit:
            with locked(build_dir.cythonized):
                build_dir.cythonized.mkdir(exist_ok=True)
            cache = cache._replace(cythonized=str(build_dir.cythonized))
        if self.precompiles:
            cache = cache._replace(precompiled=str(build_dir.precompiled))
        else:
            cache = cache._replace(launcher=_find_launcher())
        return self.hook_settings._replace(cache=cache, hook_libraries=self._hook_libraries)

    def worker(self) -> AbstractContextManager[Worker]:
        # Each request brings its own settings; these are for the worker's start alone.
        settings = self.settings()
        assert settings.cache
        settings = settings._replace(job_slots=[], cache=settings.cache._replace(cython_salt=""))
        python, identity = self.environment.venv.python, self.cached_environment.identity
        launch = Launch(
            python, self.build_dir.path, identity, self._variables_for_cache(), settings
        )
        return worker_for(launch, self.workers)

    def _variables_for_cache(self) -> dict[str, str]:
        defaults = {
            "CCACHE_BASEDIR": str(self.build_dir.path),
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_NODIRECT": "1",  # direct mode misses a new header that shadows an old one
        }
        if not self.policy.steps:
            defaults |= {"CCACHE_RECACHE": "1", "SCCACHE_RECACHE": "1"}
        return defaults | self.variables

    def _cython_digest(self) -> str:
        """Of its sources, which are the same in its wheel for each Python."""
        records = self.environment.venv.site_packages.glob("[cC]ython-*.dist-info/RECORD")
        lines = (line for record in records for line in record.read_text("utf-8").splitlines())
        return cache_key(sorted(filter(_CYTHON_SOURCE.match, lines)))


def _find_launcher() -> str:
    """ccache or sccache, if either is installed and not turned off."""
    if "CCACHE_DISABLE" not in os.environ and (ccache := shutil.which("ccache")):
        return ccache
    return shutil.which("sccache") or ""
