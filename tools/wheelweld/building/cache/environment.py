"""A slot's environment, which holds exactly what a fresh one would."""

import json
import re
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from wheelweld.building import steps
from wheelweld.building.cache.receipt import digest_of
from wheelweld.building.cache.slot import Slot
from wheelweld.building.host.request import HostRequest
from wheelweld.cuda.torch import TorchChoice
from wheelweld.environments.uv import UnresolvableError, resolver_settings
from wheelweld.environments.virtual import (
    Environment,
    naming_local_wheels,
    path_requirements,
    pinned_by_file,
)
from wheelweld.errors import WheelweldError
from wheelweld.files import sha256, write_text
from wheelweld.sources.bindings_use import names_bindings

_STEPS_SOURCE = Path(steps.__file__).parent
_CYTHON_SOURCE = re.compile(r"Cython/[^,]*(?<!\.so)(?<!\.py[cd]),")


@dataclass
class _State:
    """What the environment was filled from. It is on disk only while the environment is whole."""

    basis: str = ""
    files: dict[str, list[int]] = field(default_factory=dict)
    static: str = ""
    siblings: dict[str, str] = field(default_factory=dict)
    asked: str = ""
    dynamic: list[str] = field(default_factory=list)


class BuildEnvironment:
    def __init__(self, request: HostRequest, slot: Slot) -> None:
        self._request = request
        self._slot = slot
        self._state_file = slot.environment / "wheelweld-state.json"
        self._trusts_uv_cache = True
        self.environment = Environment(slot.environment)

    def contents(self) -> dict[str, str]:
        """A digest of each installed distribution."""
        folders = self.environment.site_packages.glob("*.dist-info") if self._exists() else ()
        records = (folder / "RECORD" for folder in sorted(folders))
        return {record.parent.stem: sha256(record) for record in records if record.is_file()}

    def siblings_in_use(self) -> dict[str, str]:
        """A digest of the present wheel of each sibling that is installed."""
        installed = self.environment.installed() if self._exists() else {}
        siblings = self._request.siblings.items()
        return {name: _content_digest(wheel) for name, wheel in siblings if name in installed}

    def by_path(self) -> dict[str, Path]:
        """The requirements that were installed from an archive or a folder of this machine."""
        found = path_requirements(self.environment) if self._exists() else {}
        return {name: path for name, path in found.items() if name not in self._request.siblings}

    def identity(self) -> str:
        """Differs once anything has been installed, or the environment has been made anew."""
        made = (self._slot.environment / "pyvenv.cfg").stat().st_mtime_ns
        return digest_of(self.contents(), made)

    def cython_digest(self) -> str:
        """Of its sources, which are the same in its wheel for each Python."""
        records = self.environment.site_packages.glob("[cC]ython-*.dist-info/RECORD")
        lines = (line for record in records for line in record.read_text("utf-8").splitlines())
        return digest_of(sorted(filter(_CYTHON_SOURCE.match, lines)))

    def is_whole(self) -> bool:
        return self._kept_state().files == self._files()

    def prepare(self, static: list[str], ask: Callable[[], list[str]], question: str) -> None:
        """Install `static` and what the back end, through `ask`, wants on top of it.

        The back end is asked again only when `question`, a digest of its inputs, has changed.
        """
        if self._request.toolkit and self._request.toolkit.with_bindings:
            static = [*static, self._request.toolkit.bindings_requirement]
        state, options = self._take_state(), self._request.options
        wanted = digest_of(static)
        if state.static != wanted or options.for_release:
            self._install(static, upgrade=True)
            state.static, state.asked, state.dynamic = wanted, "", []
        elif state.siblings != self.siblings_in_use() or self.by_path():
            self._install(static + state.dynamic, upgrade=False)
        try:
            if state.asked != question and (dynamic := ask()) != state.dynamic:
                if state.dynamic:  # the old answer's packages may have swayed this one
                    state.static = ""
                    self._install(static, upgrade=False)
                    dynamic = ask()
                self._install(static + dynamic, upgrade=False)
                state.static, state.dynamic = wanted, dynamic
            state.asked = question
        finally:
            state.files, state.siblings = self._files(), self.siblings_in_use()
            write_text(self._state_file, json.dumps(vars(state)))
        self._verify()

    def _exists(self) -> bool:
        return self.environment.exists()

    def _files(self) -> dict[str, list[int]]:
        files = self.environment.file_states()
        files.pop(str(self._state_file), None)
        return files

    def _kept_state(self) -> _State:
        try:
            return _State(**json.loads(self._state_file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return _State()

    def _take_state(self) -> _State:
        """The kept state, or that of a new environment if the kept one cannot be trusted."""
        python = self._request.python
        # uv would keep what it has installed, though another index has other files of that version.
        basis = digest_of(python.build, python.base, steps_digest(), resolver_settings())
        state, files = self._kept_state(), self._files()
        self._state_file.unlink(missing_ok=True)
        # The files are hard links into uv's cache, so one that was written to is damaged there too.
        self._trusts_uv_cache = all(
            files.get(path, was) == was for path, was in state.files.items()
        )
        whole = state.basis == basis and state.files == files and self._exists()
        if whole and not self._request.options.refresh:
            return state
        self._create()
        return _State(basis)

    def _create(self) -> None:
        site_packages = Environment.create(
            self._slot.environment, self._request.python
        ).site_packages
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(_STEPS_SOURCE, site_packages / steps.PACKAGE, ignore=ignore)
        write_text(site_packages / f"{steps.PACKAGE}.pth", steps.HOOK)

    def _install(self, requirements: list[str], *, upgrade: bool) -> None:
        toolkit = self._request.toolkit
        if toolkit and any(map(names_bindings, requirements)):  # the back end may, when asked
            requirements = [*dict.fromkeys([*requirements, toolkit.bindings_requirement])]
        # As constraints, siblings are installed only if required, and then from these very files.
        pins = self._slot.scratch / "siblings.txt"
        wheels = self._request.sibling_wheels
        torch = TorchChoice(self._request.label, self._request.spec.cuda)
        constraints = [*map(pinned_by_file, wheels), *torch.constraints(requirements)]
        write_text(pins, "".join(f"{line}\n" for line in constraints))
        if not requirements:  # which uv would take for a mistake
            self._create()
            return
        options = ["--exact", "--constraint", pins.as_uri(), *["--upgrade"] * upgrade]
        options += [] if self._trusts_uv_cache else ["--no-cache"]
        purpose = f"install the build requirements of {self._request.label}"
        try:
            with torch.explaining(requirements), naming_local_wheels(wheels):
                self.environment.install(requirements, *options, purpose=purpose, for_build=True)
                # uv takes these for unchanged unless their pyproject.toml is newer.
                if again := [f"--reinstall-package={name}" for name in self.by_path()]:
                    self.environment.install(
                        requirements, *options, *again, purpose=purpose, for_build=True
                    )
        except UnresolvableError as error:
            if self._request.toolkit and "cuda-bindings" in str(error) and not error.fix:
                error.fix = (
                    f"the headers are CUDA {self._request.toolkit.version}, so the package must "
                    f"allow {self._request.toolkit.bindings_requirement}, and that must exist "
                    f"for Python {self._request.python.version}"
                )
            raise

    def _verify(self) -> None:
        installed = self.environment.installed()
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
            torch = TorchChoice(self._request.label, self._request.spec.cuda)
            torch.check(installed["torch"], self.environment.site_packages)
        bindings = installed.get("cuda-bindings", "")
        if toolkit and toolkit.with_bindings and not bindings.startswith(f"{toolkit.version}."):
            raise WheelweldError(
                f"cuda-bindings {bindings} does not go with the headers of CUDA {toolkit.version}",
                fix="remove whatever overrides its version, such as UV_OVERRIDE",
            )


@cache
def steps_digest() -> str:
    return digest_of([sha256(file) for file in sorted(_STEPS_SOURCE.glob("*.py"))])


def _content_digest(wheel: Path | None) -> str:
    """The same for two builds of the same files, whatever their dates in the archive."""
    if wheel is None:
        return ""
    with zipfile.ZipFile(wheel) as archive:
        records = [name for name in archive.namelist() if name.endswith(".dist-info/RECORD")]
        return digest_of([sorted(archive.read(name).splitlines()) for name in records])
