"""The build's side of observing: starting the supervisor, and telling it where each step begins."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NoReturn

from .. import settings
from ..observation import Observation
from ..syscalls import MACHINES, Machine
from . import markers

_thread = threading.local()


def is_possible() -> bool:
    """On this kind of machine. Whether it is allowed shows only in `start`."""
    return sys.platform == "linux" and os.uname().machine in MACHINES and sys.maxsize > 2**32


def start() -> None:
    """Give this process and its descendants a tracer, or raise `OSError`. It has one thread."""
    try:
        from . import ptrace
    except ImportError as error:  # a Python with no ctypes
        raise OSError(str(error)) from error

    machine, root = MACHINES[os.uname().machine], os.getpid()
    (from_supervisor, to_root), (from_root, to_supervisor) = os.pipe(), os.pipe()
    # Forked twice, so that a build which waits for its children does not wait for this one.
    if (child := os.fork()) == 0:
        if os.fork() == 0:
            # Or it would wait for ever for a process that is killed at this moment.
            os.close(from_supervisor)
            os.close(to_supervisor)
            _supervise(root, machine, from_root, to_root)
        os._exit(0)
    os.close(to_root)
    os.close(from_root)
    os.waitpid(child, 0)
    with open(from_supervisor, "rb", 0) as answers, open(to_supervisor, "wb", 0) as requests:
        ptrace.allow_tracer(int(answers.readline() or 0))
        requests.write(b"\n")
        if (answer := answers.readline()) != b"\n":
            raise OSError(f"ptrace is refused: {answer.decode().strip()}")


def _supervise(root: int, machine: Machine, from_root: int, to_root: int) -> NoReturn:
    try:
        from . import ptrace
        from .supervisor import Supervisor

        os.setsid()  # Ctrl-C is for the build
        os.chdir("/")
        os.write(to_root, b"%d\n" % os.getpid())
        if not os.read(from_root, 1):
            raise EOFError
        try:
            ptrace.seize(root)
        except OSError as error:
            os.write(to_root, f"{error.strerror}\n".encode())
            raise
        os.write(to_root, b"\n")
        # It may outlive the build, and must not hold a pipe or a lock of it.
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):
                os.close(descriptor)
        Supervisor(root, machine).serve()
    finally:
        os._exit(0)


def begin_run() -> None:
    """What this process and its descendants do goes into the journal when it ends.

    Only from here on do their calls stop, so a worker's own imports run at full speed.
    """
    from . import ptrace

    ptrace.install_filter(MACHINES[os.uname().machine])
    _send(markers.RUN, json.dumps(settings.current()))


@contextmanager
def step() -> Iterator[Observation]:
    """Yields what this thread and its children do in the block, which is filled in at the end."""
    observation, file = Observation.empty(), f"{settings.current().journal}-{os.urandom(8).hex()}"
    _send(markers.STEP)
    try:
        yield observation
    finally:
        _send(markers.END, file)
    with ignored(), open(file, encoding="utf-8") as stream:
        observation.add(Observation(*json.load(stream)))
        os.remove(file)


def runs_a_step() -> None:
    _send(markers.RUNS_A_STEP)


def real_path(path: str | bytes | os.PathLike[str]) -> str:
    """As the supervisor names a file of the build."""
    with unseen():
        return os.path.realpath(os.fsdecode(path))


def explained() -> AbstractContextManager[None]:
    """For a use of the build's own files whose whole effect a hook logs."""
    return _marked(markers.EXPLAINED)


@contextmanager
def ignored() -> Iterator[None]:
    """For the hooks' own work, which is no input of the build."""
    before, _thread.is_ignored = is_ignored(), True
    try:
        with _marked(markers.IGNORED):
            yield
    finally:
        _thread.is_ignored = before


def is_ignored() -> bool:
    return getattr(_thread, "is_ignored", False)


def unseen() -> AbstractContextManager[None]:
    """The same, for work on the copy as it is, with no file brought for it."""
    return _marked(markers.UNSEEN)


@contextmanager
def _marked(kind: str) -> Iterator[None]:
    _send(kind)
    try:
        yield
    finally:
        _send(markers.END)


def _send(kind: str, detail: str = "") -> None:
    if settings.current().is_observed:
        os.access(f"{markers.PREFIX}{kind} {detail}", os.F_OK)
