"""Progress on stderr and results on stdout. Library code is handed a `Progress`."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO, cast

from wheelweld.secrets import mask, mask_bytes

_SECONDS_BETWEEN_LOOKS = 0.25


class Progress:
    """Hears what is going on, from any thread. This base class says nothing."""

    def note(self, message: str) -> None:
        """Report one line that stays on the screen."""

    @contextmanager
    def task(self, label: str, output: "Output | None" = None) -> Iterator[None]:
        """Report that the work in the `with` block is under way."""
        yield


class Output(NamedTuple):
    """What a long task writes as it goes."""

    name: str
    log: Path
    how_far: Callable[[], str] | None = None


class PlainProgress(Progress):
    """One line when a task starts and one when it ends, for logs. `verbose` adds its output."""

    _SECONDS_BETWEEN_COUNTS: float = 10

    def __init__(self, *, verbose: bool = False) -> None:
        self._verbose = verbose

    def note(self, message: str) -> None:
        sys.stderr.write(f"{inert(message)}\n")
        sys.stderr.flush()

    @contextmanager
    def task(self, label: str, output: Output | None = None) -> Iterator[None]:
        started, outcome = time.monotonic(), "failed"
        try:
            with self._running(label) as show_count, ExitStack() as stack:
                if output and self._verbose:
                    follower = _LogFollower(output.log)

                    def show_lines() -> None:
                        for line in follower.new_lines():
                            self.note(f"{output.name} | {line}")

                    stack.callback(show_lines)
                    stack.enter_context(_repeating(show_lines, _SECONDS_BETWEEN_LOOKS))
                elif output and output.how_far:
                    count = _on_change(output.how_far, show_count)
                    stack.enter_context(_repeating(count, self._SECONDS_BETWEEN_COUNTS))
                yield
            outcome = "done"
        finally:
            self.note(f"{label} - {outcome} in {time.monotonic() - started:.1f} s")

    @contextmanager
    def _running(self, label: str) -> Iterator[Callable[[str], None]]:
        """Yields a function that shows how far the task is."""
        self.note(f"{label} ...")
        yield lambda count: self.note(f"{label} - {count}")


class LiveProgress(PlainProgress):
    """A spinner and a clock for each running task, for terminals."""

    _SECONDS_BETWEEN_COUNTS = 1

    def __init__(self, *, verbose: bool = False) -> None:
        from rich import console, progress

        super().__init__(verbose=verbose)
        self._lock = threading.Lock()
        self._display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[count]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    def note(self, message: str) -> None:
        self._display.console.out(mask(message), highlight=False)

    @contextmanager
    def _running(self, label: str) -> Iterator[Callable[[str], None]]:
        with self._lock:
            task = self._display.add_task(mask(label), total=None, count="")
            self._display.start()
        try:
            yield lambda count: self._display.update(task, count=count)
        finally:
            with self._lock:
                self._display.remove_task(task)
                if not self._display.tasks:
                    self._display.stop()


def stderr_progress(verbosity: int = 0) -> Progress:
    """`verbosity` is the number of -v less that of -q."""
    if verbosity < 0:
        return Progress()
    live = sys.stderr.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
    return (LiveProgress if live else PlainProgress)(verbose=verbosity > 0)


@contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _on_change(read: Callable[[], str], show: Callable[[str], None]) -> Callable[[], None]:
    shown = ""

    def look() -> None:
        nonlocal shown
        if (now := read()) not in ("", shown):
            show(shown := now)

    return look


class _LogFollower:
    """The log may be started anew, or written again with its secrets masked."""

    def __init__(self, log: Path) -> None:
        self._log, self._first_line, self._lines_seen = log, b"", 0
        self._date_read = self._date()  # what it holds now is an earlier task's

    def _date(self) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            return (status := self._log.stat()).st_mtime_ns, status.st_size
        return None

    def new_lines(self) -> list[str]:
        if (date := self._date()) in (None, self._date_read):
            return []
        self._date_read = date
        *lines, _unfinished = self._log.read_bytes().split(b"\n")
        if lines and (first := mask_bytes(lines[0])) != self._first_line:
            self._first_line, self._lines_seen = first, 0
        new, self._lines_seen = lines[self._lines_seen :], max(self._lines_seen, len(lines))
        return [mask_bytes(line).decode(errors="replace").rstrip("\r") for line in new]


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
