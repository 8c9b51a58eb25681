"""A build environment: the build requirements, the siblings among them, and the hooks."""

from functools import partial
from pathlib import Path

from wheelweld.building.builder import BuildRequest
from wheelweld.building.builders.local.build_dir import BuildDir
from wheelweld.building.hook_setup import hook_files
from wheelweld.cuda.torch import TorchChoice
from wheelweld.environments.index_settings import index_settings, url_of
from wheelweld.environments.pythons import Python
from wheelweld.environments.uv import UnresolvableError
from wheelweld.environments.virtual import (
    Environment,
    naming_local_wheels,
    path_requirements,
    pinned_by_file,
)
from wheelweld.errors import WheelweldError
from wheelweld.files import write_text
from wheelweld.sources.bindings_use import names_bindings


class BuildEnvironment:
    def __init__(self, request: BuildRequest, build_dir: BuildDir, python: Python) -> None:
        self.venv = Environment(build_dir.environment)
        self._request = request
        self._python = python
        self._constraints_file = build_dir.scratch / "constraints.txt"
        self._torch = TorchChoice(request.label, request.cuda, resolver=request.resolver)

    def create(self) -> None:
        Environment.create(self.venv.path, self._python)
        self.add_hooks()

    def add_hooks(self) -> None:
        site_packages = self.venv.site_packages
        for name, text in hook_files().items():
            write_text(site_packages / name, text)

    def install(self, requirements: list[str], *, refresh: bool = False) -> None:
        """Have it hold these and what they need, and nothing else."""
        toolkit = self._request.toolkit
        # A backend may ask for the bindings, where the sources do not name them.
        if toolkit and (toolkit.with_bindings or any(map(names_bindings, requirements))):
            requirements = [*dict.fromkeys([*requirements, toolkit.bindings_requirement])]
        if not requirements:  # which uv would take for a mistake
            if self.venv.installed():
                self.create()
            return
        try:
            self._run_uv(requirements, refresh=refresh)
        except UnresolvableError as error:
            if toolkit and "cuda-bindings" in str(error) and not error.fix:
                error.fix = (
                    f"the headers are CUDA {toolkit.version}, so the package must "
                    f"allow {toolkit.bindings_requirement}, and that must exist "
                    f"for Python {self._python.version}"
                )
            raise

    def by_path(self) -> dict[str, Path]:
        """The requirements that were installed from an archive or a folder of this machine."""
        found = path_requirements(self.venv)
        return {name: path for name, path in found.items() if name not in self._request.siblings}

    def verify(self) -> None:
        """Refuse what was installed, if it does not go with this build."""
        installed = self.venv.installed()
        package, toolkit = self._request.snapshot.package, self._request.toolkit
        for name, wheel in self._request.siblings.items():
            # The bindings that go with the toolkit are the index's, unless the package says so.
            if wheel is None and name in installed and name != "cuda-bindings":
                raise WheelweldError(
                    f"the build needs its sibling {name}, which would come from the index",
                    fix="name it in build-system.requires, so that it is built first",
                    file=package.pyproject_file,
                )
        if "torch" in installed:
            self._torch.check(installed["torch"], self.venv.site_packages)
        bindings = installed.get("cuda-bindings", "")
        if toolkit and toolkit.with_bindings and not bindings.startswith(f"{toolkit.version}."):
            raise WheelweldError(
                f"cuda-bindings {bindings} does not go with the headers of CUDA {toolkit.version}",
                fix="remove whatever overrides its version, such as UV_OVERRIDE",
            )

    def _run_uv(self, requirements: list[str], *, refresh: bool) -> None:
        # As constraints, siblings are installed only if required, and then from these very files.
        wheels = self._request.sibling_wheels
        for_torch = self._torch.constraints(requirements, self.venv)
        constraints = [*map(pinned_by_file, wheels), *for_torch]
        write_text(self._constraints_file, "".join(f"{line}\n" for line in constraints))
        options = ["--exact", f"--constraint={self._constraints_file.as_uri()}"]
        if for_torch and not any("triton" in line.lower() for line in requirements):
            options += self._without_triton()
        if refresh:
            options.append("--refresh")
        purpose = f"install the build requirements of {self._request.label}"
        install = partial(
            self._request.resolver.install,
            self.venv,
            requirements,
            *options,
            wheels=wheels,
            sets_torch=bool(for_torch),
            purpose=purpose,
            for_build=True,
        )
        with self._torch.explaining(requirements), naming_local_wheels(wheels):
            install()
            # uv takes these for unchanged unless their pyproject.toml is newer.
            if again := [f"--reinstall-package={name}" for name in self.by_path()]:
                install(*again)

    def _without_triton(self) -> list[str]:
        """torch requires it, and imports without it. A build that misses it runs again with it."""
        ours = self._constraints_file.with_name("overrides.txt")
        write_text(ours, "triton; sys_platform == 'never'\n")
        theirs = index_settings().variables.get("UV_OVERRIDE", "").split()
        return [f"--overrides={url_of(file)}" for file in (*theirs, str(ours))]
