"""Running a package's PEP 517 back end on a fresh copy of its source."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder

from wheelweld import process
from wheelweld.building.cache.environment import BuildEnvironment, steps_digest
from wheelweld.building.cache.receipt import Inputs, digest_of
from wheelweld.building.cache.slot import Slot
from wheelweld.building.diagnosis import build_failure
from wheelweld.building.guards import check_nvcc
from wheelweld.building.host.compiler import find_launcher
from wheelweld.building.host.request import HostRequest
from wheelweld.building.host.variables import build_variables, final_compile_flags
from wheelweld.building.steps.settings import Settings
from wheelweld.errors import WheelweldError
from wheelweld.sources.listing import SOURCE_SUFFIXES


class Backend:
    """Also the `IsolatedEnv` that `build` wants, whose own would be deleted after use."""

    def __init__(self, request: HostRequest, slot: Slot, kept: BuildEnvironment) -> None:
        self._request = request
        self._slot = slot
        self._kept = kept
        self._variables = build_variables(request, slot, kept.environment)

    @property
    def python_executable(self) -> str:
        return str(self._kept.environment.python)

    def make_extra_environ(self) -> Mapping[str, str]:
        return self._step_settings().as_variables()

    def build(self, inputs: Inputs) -> Path:
        request = self._request
        check_nvcc(request, self._variables)
        try:
            static = sorted(self._fresh_builder().build_system_requires)
            self._kept.prepare(static, self._ask_for_requirements, _question(inputs))
            return Path(self._fresh_builder().build(request.spec.kind, self._slot.output))
        except BuildBackendException as error:
            output = getattr(error.exception, "output", None) or str(error)
            copy, checkout = self._slot.source, request.snapshot.root
            raise build_failure(request.label, output, self._slot.log, copy, checkout) from error
        except BuildException as error:
            raise WheelweldError(
                str(error), file=request.snapshot.package.pyproject_file
            ) from error

    def _ask_for_requirements(self) -> list[str]:
        return sorted(self._fresh_builder().get_requires_for_build(self._request.spec.kind))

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
        variables = {**self._variables, **(extra_environ or {})}
        process.run(cmd, cwd=Path(cwd or "."), env=variables, log=self._slot.log)

    def _step_settings(self) -> Settings:
        request, slot = self._request, self._slot
        cython = [v for k, v in self._kept.contents().items() if k.lower().startswith("cython-")]
        # A script could patch Cython in ways that its options do not show.
        files = request.snapshot.files
        scripts = [files[path].sha256 for path in request.snapshot.scripts if path.suffix == ".py"]
        return Settings(
            store=str(slot.steps),
            journal=str(slot.journal),
            busy=str(slot.busy),
            tokens=[str(token) for token in request.tokens],
            cython_salt=digest_of(steps_digest(), request.python.build, cython, scripts),
            compiler_salt=digest_of(steps_digest(), request.compiler),
            compile_flags=final_compile_flags(request, slot),
            launcher=find_launcher(),
        )


def _question(inputs: Inputs) -> str:
    """A digest of all that dynamic requirements can follow from: not the text of compiled code."""
    files = {
        name: Path(name).suffix in SOURCE_SUFFIXES or digest
        for name, digest in inputs["files"].items()
    }
    return digest_of(files, inputs["variables"], inputs["tools"])
