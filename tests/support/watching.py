"""A `--watch` command, round by round."""

import json
import os
import queue
import signal
import threading
from contextlib import contextmanager
from itertools import chain

from support.projects import Built


class Watching:
    def __init__(self, process):
        self.process, self._lines, self.errors = process, queue.Queue(), []
        threading.Thread(
            target=lambda: [*map(self._lines.put, chain(process.stdout, [""]))]
        ).start()
        threading.Thread(target=lambda: [*map(self.errors.append, process.stderr)]).start()

    def line(self, timeout=300):
        """That of the next round. Raises `queue.Empty` if none comes."""
        line = self._lines.get(timeout=timeout)
        assert line, f"the command has ended: {''.join(self.errors)}"
        return line.rstrip()

    def built(self):
        document = json.loads(self.line())
        assert "wheels" in document, document
        return Built(*document["wheels"])


@contextmanager
def watching(wheelweld, *arguments, **options):
    with wheelweld.start(*arguments, "--watch", start_new_session=True, **options) as process:
        try:
            yield Watching(process)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
            try:
                process.wait(timeout=60)
            finally:
                process.kill()
