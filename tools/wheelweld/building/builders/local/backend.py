"""Calling a package's build backend, each time on a fresh copy of its source."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder
from pyproject_hooks import BuildBackendWarning

from wheelweld.building.builders.local.context import BuildContext
from wheelweld.building.diagnosis import killed_error, refuse_if_killed
from wheelweld.building.guards import check_nvcc
from wheelweld.building.hook_setup import build_folder_settings
from wheelweld.building.sibling_names import as_built
from wheelweld.errors import WheelweldError

# Like the rest of what a backend says, they would bury the progress lines.
warnings.simplefilter("ignore", BuildBackendWarning)

_KILLED = -9  # the status of a process that got SIGKILL

Runner = Callable[[Sequence[str], Path, Mapping[str, str]], None]
"""Runs a command in a folder with more variables, and raises `CommandError` if that fails."""


class Backend:
    """Also the `IsolatedEnv` that `build` wants, whose own would be deleted after use."""

    def __init__(self, context: BuildContext, run: Runner) -> None:
        self._context = context
        self._run = run
        self._spec, self._dir = context.request.spec, context.build_dir
        self._config_settings = {
            **build_folder_settings(self._spec.package, self._dir.backend_build),
            **self._spec.settings.config_settings,
        }
        for name, ours in context.toolchain.config_settings.items():  # beside the package's own
            own = self._config_settings.get(name, [])
            self._config_settings[name] = [ours, *([own] if isinstance(own, str) else own)]

    @property
    def python_executable(self) -> str:
        return str(self._context.environment.venv.python)

    def make_extra_environ(self) -> Mapping[str, str]:
        return {}

    def static_requires(self) -> list[str]:
        """The build requirements that pyproject.toml lists."""
        with self._in_folder(self._context.request.snapshot.package.path) as project:
            listed = [*project.build_system_requires, *self._spec.settings.build_requires]
        return sorted({*as_built(listed, self._context.request.built_names)})

    def dynamic_requires(self) -> list[str]:
        """Those that the backend asks for, once the static ones are installed."""
        with self._on_fresh_copy([]) as project:
            asked = project.get_requires_for_build(self._spec.kind, self._config_settings)
        return sorted(as_built(asked, self._context.request.built_names))

    def build(self, dynamic_requires: Sequence[str]) -> Path:
        with self._on_fresh_copy(dynamic_requires) as project:
            built = project.build(self._spec.kind, self._dir.output, self._config_settings)
        refuse_if_killed(self._context.request, self._context.journal(), self._dir.log)
        return Path(built)

    @contextmanager
    def _on_fresh_copy(self, dynamic_requires: Sequence[str]) -> Iterator[ProjectBuilder]:
        """Each hook gets its own copy, so a build is the same whether or not one ran before it."""
        self._context.join_add_ons([*self.static_requires(), *dynamic_requires])
        check_nvcc(self._context.request, self._context.variables)
        with self._in_folder(self._context.fresh_copy()) as project:
            yield project

    @contextmanager
    def _in_folder(self, source: Path) -> Iterator[ProjectBuilder]:
        try:
            yield ProjectBuilder.from_isolated_env(self, source, runner=self._run_hook)
        except BuildBackendException as error:
            output = getattr(error.exception, "output", None) or str(error)
            # The traceback of a backend that cannot be imported is in no process's output.
            if traceback := getattr(error.exception, "traceback", None):
                output = f"{traceback.rstrip()}\n{output}"
                with self._dir.log.open("a", encoding="utf-8") as log:
                    log.write(output)
            if getattr(error.exception, "status", None) == _KILLED:  # Cython may run inside it
                evidence = ["the build backend got SIGKILL"]
                raise killed_error(self._context.request, evidence, self._dir.log) from error
            raise self._context.failure(output) from error
        except BuildException as error:
            raise WheelweldError(str(error), file=self._spec.package.pyproject_file) from error

    def _run_hook(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        self._run(cmd, Path(cwd or "."), extra_environ or {})
