"""Files to write: all worked out first, and then written together."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from wheelweld.errors import WheelweldError
from wheelweld.files import replacing


class Outcome(StrEnum):
    CREATED = "created"
    EDITED = "edited"
    REPLACED = "replaced"
    UNCHANGED = "unchanged"
    KEPT = "kept"  # the user's own version of a starter file
    STALE = "stale"  # a generated part that was not to be overwritten


@dataclass(frozen=True)
class Change:
    path: Path
    outcome: Outcome
    text: str | None = None  # what to write, if anything
    note: str = ""
    warning: str = ""  # what is left for the user to do


def apply(changes: Iterable[Change]) -> None:
    """Write every file, or none: no draft takes its file's place until all are complete."""
    # Resolved, so that a link stays a link.
    texts = {change.path.resolve(): change.text for change in changes if change.text is not None}
    new_folders = {folder for path in texts for folder in path.parents if not folder.exists()}
    try:
        with ExitStack() as drafts:
            for path, text in texts.items():
                _write_draft(drafts, path, text)
    except BaseException:
        for folder in sorted(new_folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()
        raise


def _write_draft(drafts: ExitStack, path: Path, text: str) -> None:
    nearest = next(found for found in (path, *path.parents) if found.exists())
    if nearest.is_dir() == (nearest == path):
        kind = "a folder" if nearest.is_dir() else "not a folder"
        raise WheelweldError(f"cannot write {path}: {nearest} is {kind}", fix="move it away")
    try:
        draft = drafts.enter_context(replacing(path))
        draft.write_text(text, encoding="utf-8", newline="")
        if path.exists():
            shutil.copymode(path, draft)
    except OSError as error:
        raise WheelweldError(f"cannot write it: {error.strerror}", file=path) from error
