"""Running a build again, where what was observed shows that it lacked a file or was disturbed."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from wheelweld.buildhooks import old_output
from wheelweld.buildhooks.observer.client import is_possible
from wheelweld.building.builder import BuildRequest
from wheelweld.building.diagnosis import BUILT_WITHOUT_HOOKS, BuildFailedError
from wheelweld.building.journal import Journal
from wheelweld.console import Progress, first_few
from wheelweld.errors import WheelweldError

_MOST_ATTEMPTS = 10

_T = TypeVar("_T")


@dataclass(frozen=True)
class Attempt:
    """How one run of a build differs from the next."""

    observe: bool = field(default_factory=is_possible)
    patch_cython_and_setuptools: bool = False
    hidden: tuple[str, ...] = ()  # folders of the checkout that turned out to be old output
    allowed: tuple[str, ...] = ()  # what looks like old output, and turned out to be needed


def until_complete(
    request: BuildRequest,
    first: Attempt,
    run: Callable[[Attempt], _T],
    read_journal: Callable[[], Journal],
    progress: Progress,
) -> _T:
    """What `run` returns, for the first attempt that leaves no reason for another."""
    attempt = first
    for _ in range(_MOST_ATTEMPTS):
        try:
            result = run(attempt)
        except BuildFailedError as error:
            change = _next_attempt(request, attempt, read_journal(), error)
            if change is None:
                raise
        else:
            change = _next_attempt(request, attempt, read_journal(), None)
            if change is None:
                if first.patch_cython_and_setuptools and not attempt.patch_cython_and_setuptools:
                    progress.note(f"{request.label}: {BUILT_WITHOUT_HOOKS}")
                return result
        attempt, reason = change
        if reason:
            progress.note(f"{request.label}: {reason}")
    raise WheelweldError(
        f"{request.label} goes on asking for files that look like the output of an earlier build",
        fix="list their folder under `extra-inputs` in [tool.wheelweld]",
    )


def _next_attempt(
    request: BuildRequest, attempt: Attempt, journal: Journal, failure: BuildFailedError | None
) -> tuple[Attempt, str] | None:
    """With what the user is to be told of it."""
    if attempt.observe and journal.unobservable:
        reason = f"the build {journal.unobservable[0]}, so it runs unobserved, and is not cached"
        return replace(attempt, observe=False), reason

    def names(paths: list[str]) -> str:
        return ", ".join(first_few([request.snapshot.name_of(path) for path in paths], most=3))

    reports = journal.mirror_reports
    if unavailable := [path for report in reports for path in report.unavailable]:
        raise WheelweldError(f"{request.label} reads {names(unavailable)}, which cannot be copied")
    outputs = sorted({f for report in reports for f in report.output_folders} - {*attempt.hidden})
    if outputs:
        allowed = tuple(path for path in attempt.allowed if path not in outputs)
        reason = f"{names(outputs)} is the output of an earlier build, so it runs again without"
        return replace(attempt, hidden=(*attempt.hidden, *outputs), allowed=allowed), reason
    # After an error in the package's own code, an old binary must not take the new one's place.
    wanted = missed_files(journal)
    if request.committed_only:  # No commit can hold an empty folder, so a clone lacks it too.
        wanted = [path for path in wanted if not _is_empty_folder(path)]
    if wanted and (failure is None or failure.may_lack_a_file):
        if request.snapshot.package.path == request.spec.package.path and request.committed_only:
            _refuse_uncommitted(request, wanted)
        reason = (
            f"it asks for {names(wanted)}, which looks like old build output, so it runs again "
            "with that; `extra-inputs` would spare the first run"
        )
        return replace(attempt, allowed=(*attempt.allowed, *wanted)), reason
    if (
        failure
        and attempt.observe
        and attempt.patch_cython_and_setuptools
        and failure.may_be_due_to_hooks
    ):
        return replace(attempt, patch_cython_and_setuptools=False), ""
    return None


def missed_files(journal: Journal, made_before: Iterable[str] = ()) -> list[str]:
    """What was held back as old output, and the build did not make for itself."""
    reports = journal.mirror_reports
    made = {name for report in reports for name in report.made_names}
    made.update(map(old_output.output_name, made_before))
    held_back = {path for report in reports for path in report.held_back}
    return sorted(
        path
        for path in held_back
        if os.path.isdir(path) or old_output.output_name(path) not in made
    )


def _is_empty_folder(path: str) -> bool:
    return os.path.isdir(path) and not any(files for _, _, files in os.walk(path))


def _refuse_uncommitted(request: BuildRequest, wanted: list[str]) -> None:
    raise WheelweldError(
        f"{request.label} needs {request.snapshot.name_of(wanted[0])}, which is not in the commit",
        fix="commit it, remove it, or list it under `extra-inputs` in [tool.wheelweld]",
    )
