"""Which wheels of a split set are installed. Only such a set has this file."""

from __future__ import annotations

import os
import sys

from . import pointing_to_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from . import CudaBuild


def installed_builds(builds: list[CudaBuild]) -> list[CudaBuild]:
    """Raises if there is none, or if a major's wheel was not made together with the common one."""
    project, version = builds[0].project, builds[0].fingerprint.partition(" ")[0]
    found = [(build, _fingerprint_of(build)) for build in builds]
    for build, fingerprint in found:
        if fingerprint not in (None, build.fingerprint):
            theirs = str(fingerprint).partition(" ")[0]
            again = "another build of " if theirs == version else ""
            raise _refusal(
                f"{build.wheel} {theirs} does not go with {again}{project}-common {version}",
                f"--force-reinstall --no-deps {build.wheel}=={version} {project}-common=={version}",
            )
    if installed := [build for build, fingerprint in found if fingerprint]:
        return installed
    wheels = " nor ".join(dict.fromkeys(build.wheel for build in builds))
    raise _refusal(
        f"{project} has no build: neither {wheels} is installed", f"{project}=={version}"
    )


def _fingerprint_of(build: CudaBuild) -> str | None:
    marker = os.path.join(os.path.dirname(__file__), f"{build.major_label}.txt")
    try:
        with open(marker, encoding="utf-8") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _refusal(cause: str, arguments: str) -> ImportError:
    from ._advice import pip_command

    return ImportError(pointing_to_report(f"{cause}. Run:\n  {pip_command(arguments)}"))


class FrontMetadata:
    """Lets a package ask for its own version where only one major's wheel is installed.

    It comes last on `sys.meta_path`, so the front wheel answers if it is there.
    """

    def __init__(self, project: str) -> None:
        self._project = project

    def install(self) -> None:
        sys.meta_path.append(self)

    def find_spec(self, *_: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        if _normalised(getattr(context, "name", None) or "") == _normalised(self._project):
            from importlib import metadata

            yield from metadata.distributions(name=f"{self._project}-common")


def _normalised(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")
