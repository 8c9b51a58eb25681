"""Choosing a job's wheels from a folder that may hold those of every platform and Python."""

from collections.abc import Sequence
from pathlib import Path

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from wheelweld.environments.pythons import Python
from wheelweld.errors import WheelweldError
from wheelweld.matrix.jobs import Job
from wheelweld.testing.jobs.releases import release_range


class MissingWheelError(WheelweldError):
    """The folder has no wheel of a package for this Python and platform."""


def wheel_of(name: str, folder: Path, python: Python) -> Path:
    found = [path for path, _ in _installable(name, folder, python)]
    if not found:
        raise MissingWheelError(
            f"{folder} has no wheel of {name} for Python {python.version} on this platform",
            fix=f"run `wheelweld build --python {python.version}`, or leave out --wheels",
        )
    return _the_only(found, name)


def torch_wheel(job: Job, folder: Path, python: Python) -> Path | None:
    """The job's build of torch, if it was put beside the wheels under test."""
    wanted = release_range(job["TORCH_VER"])
    found = [
        path
        for path, version in _installable("torch", folder, python)
        if version.public in wanted and version.local == job["TORCH_CUDA"]
    ]
    return _the_only(found, "torch") if found else None


def _the_only(wheels: Sequence[Path], name: str) -> Path:
    if len(wheels) > 1:
        raise WheelweldError(
            f"more than one wheel of {name} fits: {', '.join(map(str, wheels))}",
            fix="remove all but the one to test",
        )
    return wheels[0]


def _installable(name: str, folder: Path, python: Python) -> list[tuple[Path, Version]]:
    if not folder.is_dir():
        raise WheelweldError("there is no such folder of wheels", file=folder)
    release = tuple(map(int, python.version.removesuffix("t").split(".")))
    supported = {
        *tags.cpython_tags(release, abis=[python.tag]),
        *tags.compatible_tags(release, python.tag.removesuffix("t")),
    }
    found = []
    for path in sorted(folder.glob("*.whl")):
        try:
            project, version, _, offered = parse_wheel_filename(path.name)
        except InvalidWheelFilename as error:
            raise WheelweldError(str(error), fix="rename or remove it", file=path) from error
        if project == name and offered & supported:
            found.append((path, version))
    return found
