"""Exactly what a job installed, as a pylock.toml with the wheels under test beside it."""

import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit

from wheelweld.config.text import read_text
from wheelweld.environments.installing import WHEEL_FILE, install_verified, install_wheel_files
from wheelweld.environments.pythons import Python
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.uv import run_uv
from wheelweld.environments.virtual import Environment, pinned_by_file
from wheelweld.errors import WheelweldError
from wheelweld.files import write_text
from wheelweld.testing.requirements import DeclaredRequirement

LOCK_FILE = "pylock.toml"
_FORMAT = "1.0"


@dataclass(frozen=True)
class Locked:
    entry: Mapping[str, Any]
    """Its table in the file, with any path made absolute."""
    requires: Sequence[str] = ()
    """Those of its requirements that were in force."""

    @property
    def version(self) -> str:
        return str(self.entry.get("version", ""))

    @property
    def file(self) -> Path | None:
        """The wheel, if it was installed by its path."""
        path = self.entry.get("archive", {}).get("path")
        return Path(path) if path else None

    @property
    def wheel_requirement(self) -> str | None:
        """For exactly that wheel, held to its hash."""
        if self.file is None or self.file.suffix != ".whl":
            return None
        digest = self.entry["archive"].get("hashes", {}).get("sha256")
        return pinned_by_file(self.file) + (f"#sha256={digest}" if digest else "")

    @property
    def identity(self) -> object:
        """A release on an index is its version. Anything else can change under one version."""
        return self.version, self.entry.get("archive", {}).get("hashes"), self.entry.get("vcs")

    def at(self, path: str | Path) -> "Locked":
        archive = {**self.entry["archive"], "path": Path(path).as_posix()}
        return replace(self, entry={**self.entry, "archive": archive})


@dataclass(frozen=True)
class Lock:
    python: str  # X.Y
    packages: Mapping[str, Locked]
    beneath: Mapping[str, str]
    """The versions in the interpreter of --python, which the job saw and did not install."""

    def with_changes(self, newer: "Lock", names: Collection[str]) -> "Lock":
        same = {name: locked for name, locked in self.packages.items() if name not in names}
        taken = {name: locked for name, locked in newer.packages.items() if name in names}
        return replace(newer, packages=same | taken)

    def with_missing_from(self, folder: Path) -> "Lock":
        """Another machine's files, such as its torch, may be in `folder` here."""
        moved = {
            name: locked.at(folder.resolve() / locked.file.name)
            for name, locked in self.packages.items()
            if locked.file and not locked.file.exists()
        }
        return replace(self, packages={**self.packages, **moved})


def lock_installed(
    environment: Environment,
    python: Python,
    requirements: Iterable[DeclaredRequirement],
    uv_options: Sequence[str],
    beneath: Mapping[str, str],
) -> Lock:
    """`uv_options` are those that it was installed with, so that the same files are found."""
    purpose, interpreter = "record what is installed", f"--python={environment.python}"
    requires = defaultdict(list)
    for declared in requirements:
        requires[declared.by].append(f"{declared.name}{declared.requirement.specifier}")

    def locked(lines: Sequence[str], *options: str) -> dict[str, Locked]:
        if not lines:
            return {}
        command = ("pip", "compile", "-", "--no-deps", "--format=pylock.toml", interpreter)
        text = run_uv(*command, *options, stdin="\n".join(lines), purpose=purpose)
        # A path is from the folder that uv ran in.
        return _packages(tomllib.loads(text), requires, Path(Path.cwd().anchor))

    installed = run_uv("pip", "freeze", interpreter, purpose=purpose).splitlines()
    # To hash a wheel file, uv would unpack it into its cache for good.
    files = [line for line in installed if WHEEL_FILE.search(line)]
    others = [line for line in installed if line not in files]
    packages = locked(others, *uv_options) | locked(files, "--no-cache")
    return Lock(python.version.removesuffix("t"), packages, beneath)


def install_lock(environment: Environment, lock: Lock) -> None:
    """Nothing is resolved, and each file is held to its hash."""
    purpose = f"install the packages of {LOCK_FILE}"
    files = [locked.wheel_requirement for locked in lock.packages.values()]
    if any(files):
        install_wheel_files(environment.python, filter(None, files), purpose=purpose)
    with scratch_folder() as folder:
        write_lock(lock, folder)
        # Not `install`, to which run_uv would add today's constraints.
        command = ("pip", "sync", f"--python={environment.python}", str(folder / LOCK_FILE))
        install_verified(
            environment.site_packages, partial(run_uv, *command, purpose=purpose), only_links=True
        )


def write_lock(lock: Lock, folder: Path) -> None:
    """The files in `folder` go by relative paths, so that it can be moved as a whole."""
    packages = dict(sorted(lock.packages.items()))
    for name, locked in packages.items():
        if locked.file and locked.file.is_relative_to(folder):
            packages[name] = locked.at(locked.file.relative_to(folder))
    requires = {name: locked.requires for name, locked in packages.items() if locked.requires}
    document = {
        "lock-version": _FORMAT,
        "created-by": "wheelweld",
        "requires-python": f"=={lock.python}.*",
        "packages": [locked.entry for locked in packages.values()],
        "tool": {"wheelweld": {"requires": requires, "beneath": lock.beneath}},
    }
    write_text(folder / LOCK_FILE, tomlkit.dumps(document))


def read_lock(folder: Path) -> Lock:
    file = folder / LOCK_FILE
    try:
        document = tomllib.loads(read_text(file))
        ours = document["tool"]["wheelweld"]
        python = document["requires-python"].removeprefix("==").removesuffix(".*")
        packages = _packages(document, ours.get("requires", {}), folder.resolve())
        return Lock(python, packages, dict(ours.get("beneath", {})))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise WheelweldError(f"is no lock of `wheelweld run`: {cause}", file=file) from error


def _packages(
    document: Mapping[str, Any], requires: Mapping[str, Sequence[str]], base: Path
) -> dict[str, Locked]:
    packages = {}
    for entry in document.get("packages", []):
        for file in (*entry.get("wheels", ()), *filter(None, map(entry.get, ("sdist", "archive")))):
            if "path" in file:
                file["path"] = (base / file["path"]).as_posix()
        packages[entry["name"]] = Locked(entry, requires.get(entry["name"], ()))
    return packages
