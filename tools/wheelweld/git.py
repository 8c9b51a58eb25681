"""Running git on a checkout without writing to it, and keeping our output out of its way."""

import os
from pathlib import Path

from wheelweld import process
from wheelweld.errors import WheelweldError
from wheelweld.files import write_text

# A git hook sets these to aim every git command at its own repository.
_LOCATION = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class NoRepositoryError(WheelweldError):
    """The folder is in no repository, or its `.git` leads to none."""


def git_root(folder: Path) -> Path | None:
    return next((p for p in (folder, *folder.parents) if (p / ".git").exists()), None)


def make_ignored_folder(folder: Path) -> None:
    """Make a folder for output, which git ignores unless it holds something else already."""
    folder.mkdir(parents=True, exist_ok=True)
    if git_root(folder.resolve()) and not any(folder.iterdir()):
        write_text(folder / ".gitignore", "# Written by wheelweld.\n*\n")


def without_git_location() -> dict[str, str]:
    """This process's variables, less those that would lead git away from its own folder."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATION}


def git(folder: Path, *arguments: str, stdin: str = "") -> str:
    """What git prints. A checkout that it cannot read is refused; else it raises `CommandError`."""
    command = ["git", "--no-optional-locks", *arguments]
    variables = without_git_location() | {"LC_ALL": "C"}
    try:
        return process.run(command, cwd=folder, env=variables, stdin=stdin)
    except process.CommandError as error:
        root, said = git_root(folder) or folder, process.tail(error.output.partition("\n")[0])
        cause = f"git cannot read this checkout:\n{said}"
        if "dubious ownership" in error.output:
            trust = process.quote(["git", "config", "--global", "--add", "safe.directory", root])
            raise WheelweldError(cause, file=root, fix=f"if you trust it, run `{trust}`") from error
        if "not a git repository" in error.output:
            raise NoRepositoryError(cause, file=root) from error
        raise
