"""Taking the steps into cibuildwheel's container, and bringing back what they kept and saw.

Files go in inside the project, and come back in the folder that cibuildwheel copies out. So they
belong to the user, and nothing relies on a mount of the host.
"""

import shutil
import zipfile
from pathlib import Path, PurePosixPath

from wheelweld.building.archives import repack_wheel
from wheelweld.building.cache.environment import steps_digest
from wheelweld.building.cache.journal import Journal
from wheelweld.building.cache.receipt import digest_of
from wheelweld.building.steps import HOOK, PACKAGE, shims
from wheelweld.building.steps.settings import Settings
from wheelweld.environments.cache import locked
from wheelweld.files import link_or_copy, remove_tree

_SOURCE = Path(shims.__file__).parent
_WHEEL = "wheelweld_steps-0-py3-none-any.whl"
_RETURNED = "wheelweld"
_OUTPUT = PurePosixPath("/output", _RETURNED)


class ContainerSteps:
    """`seen_at` is the container's folder. Steps are kept in `store` between releases, and Cython's
    in `translations` too, for the other Pythons."""

    def __init__(
        self, store: Path, translations: Path, seen_at: PurePosixPath, cores: int, salt: object
    ) -> None:
        self._store = store
        self._translations = translations
        self._seen_at = seen_at
        self._cores = cores
        self._salt = digest_of(steps_digest(), salt)
        self.shims = seen_at / "shims"

    def hand_in(self, folder: Path) -> str:
        """Fill `folder`. Returns the requirement that installs the steps in the build."""
        kept = folder / "kept/steps"
        kept.mkdir(parents=True)
        if self._store.exists():
            shutil.copytree(self._store, kept, copy_function=link_or_copy, dirs_exist_ok=True)
        with locked(self._translations):
            self._translations.mkdir(exist_ok=True)
            shutil.copytree(
                self._translations, kept.with_name("shared"), copy_function=link_or_copy
            )
        # What before-all compiles is no step: the real shims come later.
        shims.write_idle_launcher(str(folder / "shims"))
        _write_wheel(folder / "wheels")
        return f"wheelweld-steps @ {(self._seen_at / 'wheels' / _WHEEL).as_uri()}"

    @property
    def before_all(self) -> str:
        return f"mkdir -p {_OUTPUT.parent} && mv {self._seen_at}/kept {_OUTPUT}"

    @property
    def before_build(self) -> str:
        """The steps go into the image's own Python too, for the shims and for `--no-isolation`."""
        install = f"python -m zipfile -e {self._seen_at}/wheels/{_WHEEL}"
        site = "python -c \"import sysconfig; print(sysconfig.get_path('purelib'))\""
        return f'{install} "$({site})" && python -m {PACKAGE}'

    def variables(self) -> dict[str, str]:
        settings = Settings(
            store=str(_OUTPUT / "steps"),
            journal=str(_OUTPUT / "journal"),
            busy=str(self._seen_at / "busy"),
            shims=str(self.shims),
            tokens=[str(self._seen_at / f"core-{core}") for core in range(self._cores)],
            own_folders=None,  # a release's wheel is never reused, so nothing need be traced
            cython_salt=self._salt,
            compiler_salt=steps_digest(),
            compile_flags=[],
            launcher=[],
            home=str(self._seen_at),
            shared=str(_OUTPUT / "shared"),
        )
        return settings.as_variables() | shims.launcher_variables(str(self.shims))

    def take_back(self, output_dir: Path) -> Journal:
        remove_tree(self._store)
        (output_dir / _RETURNED / "steps").rename(self._store)
        with locked(self._translations):
            remove_tree(self._translations)
            (output_dir / _RETURNED / "shared").rename(self._translations)
        journal = Journal.read(output_dir / _RETURNED / "journal", self._store)
        journal.prune()
        return journal


def _write_wheel(folder: Path) -> None:
    info = "wheelweld_steps-0.dist-info"
    members = {f"{PACKAGE}/{file.name}": file.read_text("utf-8") for file in _SOURCE.glob("*.py")}
    members |= {
        f"{PACKAGE}.pth": HOOK,
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: wheelweld-steps\nVersion: 0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(folder / _WHEEL, "w") as wheel:
        for name, text in members.items():
            wheel.writestr(name, text)
    repack_wheel(folder / _WHEEL, folder)  # which fills in RECORD
