"""The builder that runs back ends on this machine."""

import os
from pathlib import Path

from wheelweld.building.builder import Artifact, Request
from wheelweld.building.cache.reuse import build_or_reuse
from wheelweld.building.host.compiler import Compiler, find_compiler
from wheelweld.building.host.request import HostRequest
from wheelweld.building.host.workers import Workers
from wheelweld.console import Progress
from wheelweld.environments.pythons import Python


class HostBuilder:
    def __init__(self, python: Python, progress: Progress, workers: Workers | None = None) -> None:
        self.python = python
        self._progress = progress
        self._workers = None if os.name == "nt" else workers  # they fork
        self._compilers: dict[tuple[str | None, str | None], Compiler] = {}

    def build(self, request: Request, output_dir: Path) -> Artifact:
        # What a release compiles, it compiles in a container.
        compiles = request.toolkit and not request.options.for_release
        compiler = self._compiler(request) if compiles else None
        here = HostRequest(
            **vars(request), python=self.python, compiler=compiler, workers=self._workers
        )
        return build_or_reuse(here, output_dir, self._progress)

    def repair(self, request: Request, built: Path, output_dir: Path) -> Path:
        if not request.options.repair:
            return built
        from wheelweld.building.repair import repair_wheel  # pyelftools is slow to import

        with self._progress.task(f"{request.label}: repair"):
            return repair_wheel(built, output_dir, siblings=request.sibling_wheels)

    def _compiler(self, request: Request) -> Compiler:
        variables = {**os.environ, **request.spec.settings.environment}
        named = variables.get("CC"), variables.get("CXX")
        if named not in self._compilers:
            self._compilers[named] = find_compiler(self.python, variables)
        return self._compilers[named]
