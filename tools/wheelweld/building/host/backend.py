"""Running a package's PEP 517 back end on a fresh copy of its source."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder
from pyproject_hooks import BuildBackendWarning

from wheelweld import process
from wheelweld.building.build_folder import build_folder_settings
from wheelweld.building.cache.journal import Journal, mark_new_copy
from wheelweld.building.cache.question import Question
from wheelweld.building.cache.receipt import Inputs
from wheelweld.building.host.context import BuildContext
from wheelweld.building.steps import orders
from wheelweld.errors import WheelweldError

# Like the rest of what a back end says, they would bury the progress lines.
warnings.simplefilter("ignore", BuildBackendWarning)


class Backend:
    """Also the `IsolatedEnv` that `build` wants, whose own would be deleted after use."""

    def __init__(self, context: BuildContext) -> None:
        self._context = context
        self._request, self._slot = context.request, context.slot
        self._config_settings = {
            **build_folder_settings(self._request.spec.package, self._slot.build_folder),
            **self._request.spec.settings.config_settings,
        }

    @property
    def python_executable(self) -> str:
        return str(self._context.kept.environment.python)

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
            self._context.kept.prepare(static, ask, question.digest(inputs))

    def build(self) -> Path:
        kind, output = self._request.spec.kind, self._slot.output
        with self._explaining_failure():
            return Path(self._fresh_builder().build(kind, output, self._config_settings))

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except BuildBackendException as error:
            output = getattr(error.exception, "output", None) or str(error)
            # The traceback of a back end that cannot be imported is in no process's output.
            if traceback := getattr(error.exception, "traceback", None):
                output = f"{traceback.rstrip()}\n{output}"
                with self._slot.log.open("a", encoding="utf-8") as log:
                    log.write(output)
            raise self._context.failure(output) from error
        except BuildException as error:
            file = self._request.spec.package.pyproject_file
            raise WheelweldError(str(error), file=file) from error

    def _fresh_builder(self) -> ProjectBuilder:
        """Each hook gets its own copy, so a build is the same whether or not one ran before it."""
        source = self._request.snapshot.copy_to(self._slot.source)
        mark_new_copy(self._slot.journal)
        return ProjectBuilder.from_isolated_env(self, source, runner=self._run)

    def _run(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        _, script, _, control_folder = cmd  # how pyproject-hooks calls a hook
        settings = self._context.step_settings(os.path.dirname(script), control_folder)
        log, extra = self._slot.log, dict(extra_environ or {})
        if not self._request.workers:
            variables = self._context.variables | extra | settings.as_variables()
            process.run(cmd, cwd=Path(cwd or "."), env=variables, log=log)
            return
        start = log.stat().st_size
        with self._context.worker() as worker:
            (status,) = worker.run(settings, log, [(orders.HOOK, cwd, cmd[1:], extra)])
        if status:
            raise process.CommandError(cmd, status, os.fsdecode(log.read_bytes()[start:]))
