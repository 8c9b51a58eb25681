"""Running other programs: always an argument list, never a shell."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from wheelweld.errors import WheelweldError

Command = Sequence[str | Path]


class CommandError(WheelweldError):
    """A program exited with a failure. `output` is all that it printed."""

    def __init__(self, command: Command, status: int, output: str) -> None:
        super().__init__(f"`{quote(command)}` exited with status {status}:\n{tail(output)}")
        self.status = status
        self.output = output


def quote(command: Command) -> str:
    """The command as a user of this platform would type it."""
    argv = [str(argument) for argument in command]
    return subprocess.list2cmdline(argv) if os.name == "nt" else shlex.join(argv)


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

    With `with_stderr` or `log`, both streams are returned. They are appended to `log` as they come.
    """
    if log is None:
        stderr = subprocess.STDOUT if with_stderr else subprocess.PIPE
        done = _spawn(command, cwd, env, stdin, subprocess.PIPE, stderr)
        output, errors = _decode(done.stdout), _decode(done.stderr or b"")
    else:
        with log.open("ab+", buffering=0) as stream:
            stream.write(os.fsencode(f"$ {quote(command)}\n"))
            start = stream.tell()
            done = _spawn(command, cwd, env, stdin, stream.fileno(), subprocess.STDOUT)
            stream.seek(start)
            output, errors = _decode(stream.read()), ""
    if done.returncode:
        raise CommandError(command, done.returncode, output + errors)
    return output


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
