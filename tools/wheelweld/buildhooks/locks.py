"""File locks that bind processes which know nothing of each other. They die with their holder."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from . import settings
from .observation import unobserved

if sys.platform == "win32":

    @contextmanager
    def job_slot() -> Iterator[None]:
        yield

    @contextmanager
    def sole_writer(output: str) -> Iterator[None]:
        yield

    def mark_busy() -> None:
        pass

    @contextmanager
    def busy(file: str) -> Iterator[None]:
        yield

    def wait_until_idle(busy: str) -> None:
        pass

else:
    import fcntl

    @contextmanager
    def job_slot() -> Iterator[None]:
        """Wait until fewer jobs run than `-j` allows, in all the builds of this command."""
        with ExitStack() as files:
            # Once, since each `open` stops for the observer.
            slots = [files.enter_context(open(slot, "ab")) for slot in settings.current().job_slots]
            while not any(map(_try_to_lock, slots)):
                time.sleep(0.01)
            yield

    def _try_to_lock(stream: BinaryIO) -> bool:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    @contextmanager
    def sole_writer(output: str) -> Iterator[None]:
        folder = os.path.dirname(settings.current().journal)
        with open(os.path.join(folder, f"{os.path.basename(output)}.lock"), "ab") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            yield

    def mark_busy() -> None:
        file = settings.current().busy
        descriptor = os.open(file, os.O_CREAT | os.O_RDONLY, 0o666, dir_fd=unobserved(file))
        fcntl.flock(descriptor, fcntl.LOCK_SH)

    @contextmanager
    def busy(file: str) -> Iterator[None]:
        with open(file, "ab") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH)
            yield

    def wait_until_idle(busy: str) -> None:
        """Wait for a backend whose wheelweld was killed: it would write into the next build."""
        with suppress(FileNotFoundError), open(busy, "rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
