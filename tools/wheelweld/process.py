"""Running other programs: always an argument list, never a shell."""

import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from wheelweld.errors import WheelweldError
from wheelweld.secrets import mask, mask_bytes

Command = Sequence[str | Path]


class CommandError(WheelweldError):
    """A program exited with a failure. `output` is all that it printed, with secrets masked."""

    def __init__(self, command: Command, status: int, output: str) -> None:
        output = mask(output)
        super().__init__(f"`{_shown(command)}` exited with status {status}:\n{tail(output)}")
        self.status = status
        self.output = output


def quote(command: Command) -> str:
    """The command as a user of this platform would type it."""
    argv = [str(argument) for argument in command]
    return subprocess.list2cmdline(argv) if os.name == "nt" else shlex.join(argv)


def _shown(command: Command) -> str:
    return mask(quote([mask(str(argument)) for argument in command]))


def tail(output: str, lines: int = 15) -> str:
    return "\n".join(f"    {line}" for line in output.strip().splitlines()[-lines:])


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    log: Path | None = None,
    with_stderr: bool = False,
) -> str:
    """Run `command` and return its stdout, or raise `CommandError`.

    With `with_stderr` or `log`, both streams are returned. They are appended to `log` as they come,
    and then secrets are masked both there and in what is returned.
    """
    if log is None:
        stderr = subprocess.STDOUT if with_stderr else subprocess.PIPE
        done = _spawn(command, cwd, env, stdin, subprocess.PIPE, stderr)
        output, errors = _decode(done.stdout), _decode(done.stderr or b"")
    else:
        with log.open("ab+", buffering=0) as stream:
            stream.write(os.fsencode(f"$ {_shown(command)}\n"))
            start = stream.tell()
            with _masking_pipe(stream.write) as pipe:
                done = _spawn(command, cwd, env, stdin, pipe, subprocess.STDOUT)
            stream.seek(start)
            output, errors = _decode(stream.read()), ""
    if done.returncode:
        raise CommandError(command, done.returncode, output + errors)
    return output


def run_aloud(command: Command, *, cwd: Path, env: Mapping[str, str]) -> int:
    """Run `command` with all its output on stderr, and return its exit status.

    Secrets are masked, except on a terminal, which the program gets as it is for its debugger.
    """
    stderr = sys.__stderr__
    assert stderr
    if stderr.isatty():
        return subprocess.call(command, cwd=cwd, env=env, stdout=stderr)

    def show(lines: bytes) -> None:
        stderr.buffer.write(lines)
        stderr.buffer.flush()

    with _masking_pipe(show) as pipe:
        return subprocess.call(command, cwd=cwd, env=env, stdout=pipe, stderr=pipe)


@contextmanager
def _masking_pipe(write: Callable[[bytes], object]) -> Iterator[int]:
    """A descriptor for a program's output, which goes to `write` in whole lines, masked."""
    reading, writing = os.pipe()
    # A server that the program started may hold the pipe open, so its end cannot be waited for.
    end_mark, reached_end = os.urandom(16).hex().encode() + b"\n", threading.Event()
    failures: list[Exception] = []

    def copy() -> None:
        pending = bytearray()
        with open(reading, "rb", buffering=0) as stream:
            while chunk := stream.read(1 << 16):
                if reached_end.is_set():
                    continue  # so that such a server neither blocks nor gets SIGPIPE
                pending += chunk
                if b"\n" not in chunk:
                    continue
                length = pending.rindex(b"\n") + 1
                lines, is_last, _ = bytes(pending[:length]).partition(end_mark)
                del pending[:length]
                try:
                    write(mask_bytes(lines))
                except Exception as error:  # as on a full disk
                    failures.append(error)
                if is_last:
                    reached_end.set()

    threading.Thread(target=copy, daemon=True).start()
    try:
        yield writing
    finally:
        os.write(writing, end_mark)
        os.close(writing)
        reached_end.wait()
    if failures:
        raise failures[0]


def _spawn(
    command: Command,
    cwd: Path | None,
    env: Mapping[str, str] | None,
    stdin: str,
    stdout: int,
    stderr: int,
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            command, cwd=cwd, env=env, input=os.fsencode(stdin), stdout=stdout, stderr=stderr
        )
    except OSError as error:
        raise WheelweldError(
            f"cannot run {command[0]}: {error.strerror}", fix="install it, or put it on PATH"
        ) from error


def _decode(output: bytes) -> str:
    return output.decode("utf-8", "surrogateescape").replace("\r\n", "\n")
