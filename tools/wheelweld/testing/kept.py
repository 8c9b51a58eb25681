"""Testbeds that are kept between commands, for as long as each is what a fresh one would be."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from wheelweld import __version__
from wheelweld.building.cache.path_requirements import path_requirements
from wheelweld.building.cache.receipt import digest_of
from wheelweld.console import Progress
from wheelweld.environments.cache import cache_folder, locked
from wheelweld.environments.pythons import Python
from wheelweld.environments.uv import resolver_settings
from wheelweld.environments.virtual import Environment, pinned_by_file
from wheelweld.files import sha256, write_text
from wheelweld.testing.testbed import HELPER_PREFIX, Testbed, Trial, install
from wheelweld.wheels import read_metadata


@dataclass(frozen=True)
class _State:
    """What a testbed was filled from. It is on disk only while the testbed is whole."""

    basis: dict[str, str]  # a digest under the words that name it
    wheels: dict[str, str]
    files: dict[str, list[int]]

    @classmethod
    def read(cls, file: Path) -> "_State | None":
        try:
            return cls(**json.loads(file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None


@contextmanager
def kept_testbed(
    trial: Trial, python: Python, progress: Progress, *, use: str, refresh: bool
) -> Iterator[Testbed]:
    """With the trial installed, and nobody else's for the `with` block. Each `use` has its own."""
    label = f"cu{trial.cuda.major}"
    checkout = digest_of([package.path for package in trial.wheels], [p.name for p in trial.tested])
    entry = cache_folder("testbeds") / f"{use}-{label}-{python.tag}-{checkout[:8]}"
    with locked(entry, lambda: progress.note(f"{label}: waiting for another run of these tests")):
        testbed, state_file = Testbed(entry / "env", is_kept=True), entry / "state.json"
        was = _State.read(state_file)
        wheels = {package.name: sha256(wheel) for package, wheel in trial.wheels.items()}
        now = _State(_basis(trial, python), wheels, _files(testbed))
        reason = _why_stale(testbed, was, now) or ("--refresh was given" if refresh else None)
        if reason or was != now:
            state_file.unlink(missing_ok=True)
            with progress.task(f"{label}: install" + (f", as {reason}" if was and reason else "")):
                if not reason:
                    _swap_wheels(testbed, trial)
                else:
                    Environment.create(testbed.path, python)
                    install(testbed, trial, uv_options=_uv_options(was, now, refresh))
            write_text(state_file, json.dumps(vars(now) | {"files": _files(testbed)}))
        yield testbed


def _basis(trial: Trial, python: Python) -> dict[str, str]:
    """All that decides what is installed beside the wheels."""
    metadata = [read_metadata(wheel).items() for wheel in trial.wheels.values()]
    groups = [str(demand.requirement) for demand in trial.group_demands]
    return {
        "wheelweld": __version__,
        "Python": digest_of(python.build, python.base),
        "the index or constraints": digest_of(resolver_settings()),
        "the bindings": digest_of(trial.bindings, trial.bindings_range()),
        "a package's metadata": digest_of(metadata),
        "the test requirements": digest_of(groups),
    }


def _files(testbed: Testbed) -> dict[str, list[int]]:
    """Less our helpers, which are written anew for each use."""
    ours = re.compile(rf"[/\\]{HELPER_PREFIX}\w+\.(py|pth)$")
    return {path: state for path, state in testbed.file_states().items() if not ours.search(path)}


def _why_stale(testbed: Testbed, was: _State | None, now: _State) -> str | None:
    """Why new wheels alone would not make it right."""
    if was is None or not testbed.exists():
        return "the environment is gone"
    for name, digest in now.basis.items():
        if was.basis.get(name) != digest:
            return f"{name} changed"
    if was.files != now.files:
        return "files in the environment changed"
    for name in path_requirements(testbed).keys() - now.wheels.keys():
        return f"{name} comes from a path"
    return None


def _swap_wheels(testbed: Testbed, trial: Trial) -> None:
    """All of them, since siblings may share a file."""
    # Without --no-cache, uv's cache would grow by a wheel for each edit.
    options = ("--no-deps", "--reinstall", "--no-cache", "--link-mode=copy")
    wheels = map(pinned_by_file, trial.wheels.values())
    testbed.install(wheels, *options, purpose="install the new wheels")


def _uv_options(was: _State | None, now: _State, refresh: bool) -> list[str]:
    # The files are hard links into uv's cache, so one that was written to is damaged there too.
    if was and any(now.files.get(path, state) != state for path, state in was.files.items()):
        return ["--no-cache"]
    return ["--refresh"] * refresh
