"""Taking the build hooks into cibuildwheel's container, and bringing back their journal.

Files go in inside the project, and come back in the folder that cibuildwheel copies out. So they
belong to the user, and nothing relies on a mount of the host.
"""

import zipfile
from pathlib import Path, PurePosixPath
from typing import Protocol

from wheelweld.buildhooks.compiler import shims
from wheelweld.buildhooks.settings import CacheSettings, Settings
from wheelweld.building.archives import repack_wheel
from wheelweld.building.builder import BuildRequest
from wheelweld.building.hook_setup import HOOKS_MODULE, hook_files
from wheelweld.building.journal import Journal

# cibuildwheel copies only the project into the container, so the inputs travel inside it. They
# then move to one fixed path: no backend packs them, and no path of the host gets into a binary.
IN_CONTAINER = PurePosixPath("/wheelweld")

_WHEEL = "wheelweld_hooks-0-py3-none-any.whl"
_ROUND_TRIP = "wheelweld"  # the folder that goes in and comes back
_OUTPUT = PurePosixPath("/output", _ROUND_TRIP)


class StepCache(Protocol):
    """What keeps a container's steps between builds."""

    def settings(
        self, request: BuildRequest, folder: PurePosixPath, home: PurePosixPath
    ) -> CacheSettings:
        """`folder` is where the container has what `copy_in` wrote, and `home` its other inputs."""

    def copy_in(self, request: BuildRequest, folder: Path) -> None: ...

    def take_back(self, request: BuildRequest, folder: Path, journal: Journal) -> None: ...


class ContainerHooks:
    shims = IN_CONTAINER / "shims"

    def __init__(
        self,
        request: BuildRequest,
        cache: StepCache | None,
        *,
        observe: bool,
        patch_cython_and_setuptools: bool,
    ) -> None:
        self._request = request
        self._cache = cache
        self._observe = observe
        self._hook_libraries = patch_cython_and_setuptools

    def hand_in(self, folder: Path) -> str:
        """Fill `folder`. Returns the requirement that installs the hooks in the build."""
        (folder / _ROUND_TRIP).mkdir()
        if self._cache:
            self._cache.copy_in(self._request, folder / _ROUND_TRIP)
        # What before-all compiles is no step: the real shims come later.
        shims.write_idle_launcher(str(folder / "shims"))
        _write_wheel(folder / "wheels")
        return f"wheelweld-hooks @ {(IN_CONTAINER / 'wheels' / _WHEEL).as_uri()}"

    @property
    def before_all(self) -> str:
        return f"mkdir -p {_OUTPUT.parent} && mv {IN_CONTAINER / _ROUND_TRIP} {_OUTPUT}"

    @property
    def before_build(self) -> str:
        """The hooks go into the image's own Python too, for the shims and for `--no-isolation`."""
        install = f"python -m zipfile -e {IN_CONTAINER}/wheels/{_WHEEL}"
        site = "python -c \"import sysconfig; print(sysconfig.get_path('purelib'))\""
        return f'{install} "$({site})" && python -m {HOOKS_MODULE}'

    def variables(self) -> dict[str, str]:
        request = self._request
        settings = Settings(
            journal=str(_OUTPUT / "journal"),
            busy=str(IN_CONTAINER / "busy"),
            shims=str(self.shims),
            job_slots=[str(IN_CONTAINER / f"job-{n}") for n in range(request.own_jobs)],
            compile_flags=[],
            observe=self._observe,
            cache=self._cache.settings(request, _OUTPUT, IN_CONTAINER) if self._cache else None,
            patch_cython_and_setuptools=self._hook_libraries,
        )
        return settings.as_variables() | shims.launcher_variables(str(self.shims))

    def take_back(self, output_dir: Path) -> Journal:
        journal = Journal.read(output_dir / _ROUND_TRIP / "journal")
        if self._cache:
            self._cache.take_back(self._request, output_dir / _ROUND_TRIP, journal)
        return journal


def _write_wheel(folder: Path) -> None:
    info = "wheelweld_hooks-0.dist-info"
    members = hook_files() | {
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: wheelweld-hooks\nVersion: 0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(folder / _WHEEL, "w") as wheel:
        for name, text in members.items():
            wheel.writestr(name, text)
    repack_wheel(folder / _WHEEL, folder)  # which fills in RECORD
