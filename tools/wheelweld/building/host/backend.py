"""Running a package's PEP 517 back end on a fresh copy of its source."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder
from pyproject_hooks import BuildBackendWarning

from wheelweld import process
from wheelweld.building.build_folder import build_folder_settings
from wheelweld.building.cache.environment import BuildEnvironment, steps_digest
from wheelweld.building.cache.journal import Journal
from wheelweld.building.cache.question import Question
from wheelweld.building.cache.receipt import Inputs, digest_of
from wheelweld.building.cache.slot import Slot
from wheelweld.building.diagnosis import build_failure
from wheelweld.building.guards import check_nvcc
from wheelweld.building.host.compiler import find_launcher
from wheelweld.building.host.request import HostRequest
from wheelweld.building.host.shims import through_shims
from wheelweld.building.host.variables import build_variables, final_compile_flags
from wheelweld.building.steps.settings import Settings
from wheelweld.errors import WheelweldError

# Like the rest of what a back end says, they would bury the progress lines.
warnings.simplefilter("ignore", BuildBackendWarning)


class Backend:
    """Also the `IsolatedEnv` that `build` wants, whose own would be deleted after use."""

    def __init__(self, request: HostRequest, slot: Slot, kept: BuildEnvironment) -> None:
        self._request = request
        self._slot = slot
        self._kept = kept
        self._config_settings = {
            **build_folder_settings(request.spec.package, slot.build_folder),
            **request.spec.settings.config_settings,
        }

    @property
    def python_executable(self) -> str:
        return str(self._kept.environment.python)

    def make_extra_environ(self) -> Mapping[str, str]:
        return {}

    def prepare(self, question: Question, inputs: Inputs) -> None:
        """Install the build requirements, those that the back end asks for too."""

        def ask() -> list[str]:
            builder, kind = self._fresh_builder(), self._request.spec.kind
            answer = builder.get_requires_for_build(kind, self._config_settings)
            question.was_asked(Journal.read(self._slot.journal, self._slot.steps))
            return sorted(answer)

        with self._explaining_failure():
            own = self._request.spec.settings.build_requires
            static = sorted({*self._fresh_builder().build_system_requires, *own})
            self._kept.prepare(static, ask, question.digest(inputs))

    def build(self) -> Path:
        kind, output = self._request.spec.kind, self._slot.output
        with self._explaining_failure():
            return Path(self._fresh_builder().build(kind, output, self._config_settings))

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        request, slot = self._request, self._slot
        try:
            yield
        except BuildBackendException as error:
            output = getattr(error.exception, "output", None) or str(error)
            # The traceback of a back end that cannot be imported is in no process's output.
            if traceback := getattr(error.exception, "traceback", None):
                output = f"{traceback.rstrip()}\n{output}"
                with slot.log.open("a", encoding="utf-8") as log:
                    log.write(output)
            copy = slot.source / request.snapshot.package.path.relative_to(request.snapshot.root)
            raise build_failure(request, output, slot.log, copy) from error
        except BuildException as error:
            raise WheelweldError(str(error), file=request.spec.package.pyproject_file) from error

    def _fresh_builder(self) -> ProjectBuilder:
        """Each hook gets its own copy, so a build is the same whether or not one ran before it."""
        source = self._request.snapshot.copy_to(self._slot.source)
        return ProjectBuilder.from_isolated_env(self, source, runner=self._run)

    def _run(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        _, script, _, control_folder = cmd  # how pyproject-hooks calls a hook
        own_folders = [str(self._slot.path), os.path.dirname(script), control_folder]
        settings = self._step_settings(own_folders).as_variables()
        variables = {**self._variables, **(extra_environ or {}), **settings}
        process.run(cmd, cwd=Path(cwd or "."), env=variables, log=self._slot.log)

    @cached_property
    def _variables(self) -> dict[str, str]:
        """First asked for when the environment is there, since the shims lead into it."""
        variables = build_variables(self._request, self._slot, self._kept.environment)
        check_nvcc(self._request, variables)
        if os.name == "nt":
            return variables
        return through_shims(variables, self._slot, self._kept.environment)

    def _step_settings(self, own_folders: list[str]) -> Settings:
        request, slot = self._request, self._slot
        cython = [v for k, v in self._kept.contents().items() if k.lower().startswith("cython-")]
        return Settings(
            store=str(slot.steps),
            journal=str(slot.journal),
            busy=str(slot.busy),
            shims=str(slot.shims),
            tokens=[str(token) for token in request.tokens],
            own_folders=own_folders,
            cython_salt=digest_of(steps_digest(), cython, request.snapshot.script_digests()),
            compiler_salt=digest_of(steps_digest(), request.compiler),
            compile_flags=final_compile_flags(request, slot),
            launcher=find_launcher(),
        )
