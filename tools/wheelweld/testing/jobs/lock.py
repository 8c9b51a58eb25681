"""Exactly what a job installed, as a pylock.toml with the wheels under test beside it.

A `Lock` holds no secret and no index's address: see `locations`.
"""

import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit

from wheelweld import secrets
from wheelweld.config.text import read_text
from wheelweld.environments.index_settings import index_settings
from wheelweld.environments.installing import WHEEL_FILE, install_verified, install_wheel_files
from wheelweld.environments.pythons import Python
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.uv import run_uv
from wheelweld.environments.virtual import Environment, pinned_by_file
from wheelweld.errors import WheelweldError
from wheelweld.files import sha256, write_text
from wheelweld.testing.jobs import locations
from wheelweld.testing.requirements import DeclaredRequirement
from wheelweld.wheels import read_metadata

LOCK_FILE = "pylock.toml"
_LOCK_VERSION = "1.0"
_FORMAT = 2  # 1 has no number, and has the whole URL of each file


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
        if self.file is None or self.file.suffix != ".whl":
            return None
        return pinned_by_file(self.file)

    def check_hash(self) -> None:
        """Older releases of uv do not check the hash of a local wheel."""
        digest = self.entry.get("archive", {}).get("hashes", {}).get("sha256")
        if self.file and digest and self.file.is_file() and sha256(self.file) != digest:
            raise WheelweldError(
                f"Hash mismatch: this is not the file that {LOCK_FILE} names",
                file=self.file,
                fix="download the job's results again",
            )

    @property
    def identity(self) -> object:
        """A release on an index is its version. Anything else can change under one version."""
        commit = self.entry.get("vcs", {}).get("commit-id")
        return self.version, self.entry.get("archive", {}).get("hashes"), commit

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

    frozen = run_uv("pip", "freeze", interpreter, purpose=purpose).splitlines()
    installed = list(map(locations.with_secrets_in_requirement, frozen))
    # To hash a wheel file, uv would unpack it into its cache for good.
    files = [line for line in installed if WHEEL_FILE.search(line)]
    others = [line for line in installed if line not in files]
    entries = _compile(environment, others, *uv_options, purpose=purpose)
    entries += _compile(environment, files, "--no-cache", purpose=purpose)
    indexes = index_settings().indexes()
    packages = {
        entry["name"]: Locked(locations.stored(entry, indexes), requires.get(entry["name"], ()))
        for entry in entries
    }
    return Lock(python.version.removesuffix("t"), packages, beneath)


def install_lock(environment: Environment, lock: Lock, uv_options: Sequence[str] = ()) -> None:
    """No version is chosen afresh, and each file is held to its hash.

    The files come from today's indexes, and from any that `uv_options` name.
    """
    purpose = f"install the packages of {LOCK_FILE}"
    for locked in lock.packages.values():
        locked.check_hash()
    files = [locked.wheel_requirement for locked in lock.packages.values()]
    if any(files):
        install_wheel_files(environment.python, filter(None, files), purpose=purpose)
    for locked in lock.packages.values():
        if locked.file and locked.wheel_requirement:  # for the secrets of `NAME @ URL`
            secrets.remember(read_metadata(locked.file).get_all("Requires-Dist"))

    def sync(indexes: Mapping[str, str]) -> None:
        entries = [locations.located(locked.entry, indexes) for locked in lock.packages.values()]
        pins = [f"{e['name']}=={e['version']}" for e in entries if locations.lacks_urls(e)]
        listed = _compile(environment, pins, *uv_options, purpose=purpose, is_replay=True)
        entries = [locations.with_urls_from(entry, listed) for entry in entries]
        with scratch_folder() as folder:
            write_text(folder / LOCK_FILE, tomlkit.dumps(_standard_part(lock, entries)))
            # Not `install`, to which run_uv would add today's constraints.
            command = ("pip", "sync", f"--python={environment.python}", str(folder / LOCK_FILE))
            install = partial(run_uv, *command, purpose=purpose)
            install_verified(environment.site_packages, install, only_links=True)

    indexes = index_settings().indexes()
    try:
        sync(indexes)
    except WheelweldError:
        if not any(locations.index_of(p.entry) in indexes for p in lock.packages.values()):
            raise
        sync({})  # today's index may lay its files out differently, so ask it for each


def _compile(
    environment: Environment,
    lines: Sequence[str],
    *options: str,
    purpose: str,
    is_replay: bool = False,
) -> list[locations.Entry]:
    """uv's entry for each of these pinned requirements."""
    if not lines:
        return []
    text = run_uv(
        *("pip", "compile", "-", "--no-deps", "--format=pylock.toml"),
        *(f"--python={environment.python}", *options),
        stdin="\n".join(lines),
        purpose=purpose,
        constrained=not is_replay,
        any_date=is_replay,
    )
    # A path is from the folder that uv ran in.
    return _entries(tomllib.loads(text), Path(Path.cwd().anchor))


def write_lock(lock: Lock, folder: Path, base: Path | None = None) -> None:
    """Files in `base`, by default `folder`, go by relative paths, so that it can be moved."""
    packages, base = dict(sorted(lock.packages.items())), base or folder
    for name, locked in packages.items():
        if locked.file and locked.file.is_relative_to(base):
            packages[name] = locked.at(locked.file.relative_to(base))
    requires = {name: locked.requires for name, locked in packages.items() if locked.requires}
    document = _standard_part(lock, [locked.entry for locked in packages.values()])
    ours = {"format": _FORMAT, "requires": requires, "beneath": lock.beneath}
    write_text(folder / LOCK_FILE, tomlkit.dumps(document | {"tool": {"wheelweld": ours}}))


def read_lock(folder: Path) -> Lock:
    file = folder / LOCK_FILE
    try:
        document = tomllib.loads(read_text(file))
        ours = document["tool"]["wheelweld"]
        if (found := ours.get("format", 1)) not in (1, _FORMAT):
            cause = f"this wheelweld reads formats up to {_FORMAT}, not {found}"
            raise WheelweldError(cause, fix="upgrade wheelweld", file=file)
        python = document["requires-python"].removeprefix("==").removesuffix(".*")
        entries, requires = _entries(document, folder.resolve()), ours.get("requires", {})
        if found == 1:  # which does not say where its indexes were
            entries = [locations.stored(entry, {}) for entry in entries]
        packages = {e["name"]: Locked(e, requires.get(e["name"], ())) for e in entries}
        return Lock(python, packages, dict(ours.get("beneath", {})))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise WheelweldError(f"is no lock of `wheelweld run`: {cause}", file=file) from error


def _standard_part(lock: Lock, entries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {
        "lock-version": _LOCK_VERSION,
        "created-by": "wheelweld",
        "requires-python": f"=={lock.python}.*",
        "packages": entries,
    }


def _entries(document: Mapping[str, Any], base: Path) -> list[locations.Entry]:
    """With each path made absolute."""
    entries = list(document.get("packages", []))
    for entry in entries:
        for file in (*entry.get("wheels", ()), *filter(None, map(entry.get, ("sdist", "archive")))):
            if "path" in file:
                file["path"] = (base / file["path"]).as_posix()
    return entries
