"""The nox sessions, for any repository's noxfile: `wheelweld.sessions.register()`."""

import sys
from pathlib import Path

import nox

from wheelweld.config.project import find_project
from wheelweld.errors import WheelweldError

__all__ = ["register"]


def register() -> None:
    """Add the sessions `build` (the default), `test`, `shell`, `release` and `nightly`.

    Each is one wheelweld command, and passes it whatever follows `--`.
    """
    try:
        # nox loads a noxfile from the noxfile's own folder.
        variants = [cuda.variant for cuda in find_project(Path.cwd()).versions.cuda]
    except WheelweldError as error:
        raise SystemExit(f"error: {error}") from None

    @nox.session(python=False)
    def build(session: nox.Session) -> None:
        """Build one merged wheel for each package, and import it under each major."""
        _wheelweld(session, "build", "--import-all")

    @nox.session(python=False, default=False)
    @nox.parametrize("major", [nox.param(variant.major, id=variant.label) for variant in variants])
    def test(session: nox.Session, major: int) -> None:
        """Run the packages' own tests on the installed merged wheels."""
        _wheelweld(session, "test", f"--under={major}")

    @nox.session(python=False, default=False)
    def shell(session: nox.Session) -> None:
        """Work with the built packages of one major, as in `nox -s shell -- 12`."""
        _wheelweld(session, "shell")

    @nox.session(python=False, default=False)
    def release(session: nox.Session) -> None:
        """Make and verify the sdists and wheels of a release."""
        _wheelweld(session, "release")

    @nox.session(python=False, default=False)
    def nightly(session: nox.Session) -> None:
        """Run the nightly jobs that fit this machine."""
        _wheelweld(session, "run", "--all", "--workflow=nightly")


def _wheelweld(session: nox.Session, *arguments: str) -> None:
    session.run(sys.executable, "-P", "-m", "wheelweld", *arguments, *session.posargs)
