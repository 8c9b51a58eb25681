"""Progress on stderr and results on stdout. Library code is handed a `Progress`."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from wheelweld.secrets import mask


class Progress:
    """Hears what is going on, from any thread. This base class says nothing."""

    def note(self, message: str) -> None:
        """Report one line that stays on the screen."""

    @contextmanager
    def task(self, label: str) -> Iterator[None]:
        """Report that the work in the `with` block is under way."""
        yield


class PlainProgress(Progress):
    """One line when a task starts and one when it ends, for logs."""

    def note(self, message: str) -> None:
        sys.stderr.write(f"{inert(message)}\n")
        sys.stderr.flush()

    @contextmanager
    def task(self, label: str) -> Iterator[None]:
        started, outcome = time.monotonic(), "failed"
        try:
            with self._running(label):
                yield
            outcome = "done"
        finally:
            self.note(f"{label} - {outcome} in {time.monotonic() - started:.1f} s")

    @contextmanager
    def _running(self, label: str) -> Iterator[None]:
        self.note(f"{label} ...")
        yield


class LiveProgress(PlainProgress):
    """A spinner and a clock for each running task, for terminals."""

    def __init__(self) -> None:
        from rich import console, progress

        self._lock = threading.Lock()
        self._display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    def note(self, message: str) -> None:
        self._display.console.out(mask(message), highlight=False)

    @contextmanager
    def _running(self, label: str) -> Iterator[None]:
        with self._lock:
            task = self._display.add_task(mask(label), total=None)
            self._display.start()
        try:
            yield
        finally:
            with self._lock:
                self._display.remove_task(task)
                if not self._display.tasks:
                    self._display.stop()


def stderr_progress() -> Progress:
    live = sys.stderr.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
    return LiveProgress() if live else PlainProgress()


class _MaskedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(mask(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def masked_output() -> Iterator[None]:
    """Mask secrets in all that the block prints, and in the traceback of what it raises."""
    stdout, stderr = (cast(TextIO, _MaskedStream(stream)) for stream in (sys.stdout, sys.stderr))
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):
            yield
    except Exception:
        sys.excepthook = _print_masked_traceback
        raise


def _print_masked_traceback(_kind: object, error: BaseException, _traceback: object) -> None:
    import traceback

    sys.stderr.write(inert(mask("".join(traceback.format_exception(error)))))


def inert(text: str) -> str:
    """`text` with no line that starts with `::`, which GitHub Actions would take for a command."""
    return re.sub(r"(?:^|(?<=[\r\n]))([^\S\r\n]*)::", r"\1\\::", text)


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))


def format_size(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def first_few(lines: Sequence[str], most: int = 10) -> list[str]:
    if len(lines) <= most:
        return list(lines)
    return [*lines[: most - 1], f"and {len(lines) - most + 1} more"]
