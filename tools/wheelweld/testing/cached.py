"""Testbeds that are cached between commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelweld import __version__
from wheelweld.console import Progress
from wheelweld.environments.cache import cache_folder, entry_name, locked
from wheelweld.environments.cached import CachedEnvironment
from wheelweld.environments.installing import install_wheel_files
from wheelweld.environments.pythons import Python
from wheelweld.environments.virtual import path_requirements, pinned_by_file
from wheelweld.files import remove_tree, sha256
from wheelweld.memos import cache_key
from wheelweld.testing.testbed import HELPER_PREFIX, Testbed, Trial, install
from wheelweld.wheels import read_metadata


@contextmanager
def cached_testbed(
    trial: Trial, python: Python, progress: Progress, *, use: str, refresh: bool
) -> Iterator[Testbed]:
    """With the trial installed, and nobody else's for the `with` block. Each `use` has its own."""
    label = trial.variant.label
    checkout = cache_key([package.path for package in trial.wheels], [p.name for p in trial.tested])
    entry = cache_folder("testbeds") / entry_name(f"{use}-{label}-{python.tag}-{checkout[:8]}")
    with locked(entry, lambda: progress.note(f"{label}: waiting for another run of these tests")):
        testbed = Testbed(entry / "env", is_cached=True)
        # Our helper modules are written anew for each use.
        cached = CachedEnvironment(testbed.path, python, _key(trial), ignore=f"*/{HELPER_PREFIX}*")
        reason = _why_stale(cached, trial, refresh)
        wheels = {_project_of(wheel): sha256(wheel) for wheel in trial.files}
        if reason or cached.filled_from.get("wheels") != wheels:
            task = f"{label}: install"
            if reason and cached.identity:
                task += f", as {reason}"
            with progress.task(task), cached.changing(anew=bool(reason)):
                remove_tree(testbed.fixtures)  # built against what was installed
                if reason:
                    install(testbed, trial, uv_options=["--refresh"] if refresh else [])
                else:
                    _swap_wheels(testbed, trial)
                cached.filled_from["wheels"] = wheels
        yield testbed


def _project_of(wheel: Path) -> str:
    return canonicalize_name(wheel.name.partition("-")[0])


def _key(trial: Trial) -> dict[str, object]:
    """All that decides what is installed beside the wheels."""
    return {
        "wheelweld": __version__,
        "the bindings": [trial.bindings, trial.bindings_range()],
        "uv.lock or [tool.uv]": trial.resolver.fingerprint,
        "torch": trial.torch_requirements,
        "a package's metadata": [read_metadata(wheel).items() for wheel in trial.wheels.values()],
        "the test requirements": [
            str(declared.requirement) for declared in trial.group_requirements
        ],
    }


def _why_stale(cached: CachedEnvironment, trial: Trial, refresh: bool) -> str | None:
    """Why new wheels alone would not make it right."""
    if reason := cached.why_stale():
        return reason
    ours = set(map(_project_of, trial.files))
    if others := path_requirements(cached.environment).keys() - ours:
        return f"{min(others)} comes from a path"
    return "--refresh or --no-cache was given" if refresh else None


def _swap_wheels(testbed: Testbed, trial: Trial) -> None:
    """All of them, since siblings may share a file."""
    wheels = map(pinned_by_file, trial.files)
    install_wheel_files(testbed.python, wheels, purpose="install the new wheels")
