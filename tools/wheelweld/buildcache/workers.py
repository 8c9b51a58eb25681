"""The processes in a build environment that steps and hooks are forked from."""

import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wheelweld.buildhooks.settings import Settings
from wheelweld.buildhooks.store.inputs import Inputs
from wheelweld.buildhooks.worker_protocol import NEEDS_BACKEND, RUN, WARM, Task
from wheelweld.building.hook_setup import HOOKS_MODULE
from wheelweld.environments.scratch import scratch_folder


class Launch(NamedTuple):
    """All that a worker is started from. With any of it changed, another is needed."""

    python: Path
    cwd: Path
    environment: str  # its identity
    variables: Mapping[str, str]
    settings: Settings


class Worker:
    """It ends when its stdin does, and so with this process, however that ends."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._exits = launch, ExitStack()
        self.is_warm = False  # whether it has what the last run of the backend used
        self.last_used: Inputs | None = None  # of its environment, by a patch that found it whole
        folder = self._exits.enter_context(scratch_folder())
        (journal := folder / "journal").touch()
        settings = launch.settings._replace(journal=str(journal), busy=str(folder / "busy"))
        self._process = subprocess.Popen(
            [launch.python, "-c", f"from {HOOKS_MODULE}.worker import main; main()"],
            cwd=launch.cwd,
            env={**launch.variables, **settings.as_variables()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a task's goes to the log, and the backend runs if it dies
            text=True,
        )

    def is_fit_for(self, launch: Launch) -> bool:
        return launch == self._launch and self.is_alive()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    @contextmanager
    def running(self, settings: Settings, log: Path, tasks: Sequence[Task]) -> Iterator[list[int]]:
        """The tasks run side by side during the block, and write to `log`.

        At its end, the list that it yields gets the status of each.
        """
        assert self._process.stdout
        statuses: list[int] = []
        self._send(RUN, json.dumps(settings), str(log), tasks)
        try:
            yield statuses
        finally:
            answer = self._process.stdout.readline()
            statuses += json.loads(answer) if answer else [NEEDS_BACKEND] * len(tasks)

    def warm(self, modules: Sequence[str], pxds: Sequence[object], files: Sequence[str]) -> None:
        """Have it import, parse and hash these while it would be idle."""
        self._send(WARM, modules, pxds, files)

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()
        self._exits.close()

    def _send(self, *request: object) -> None:
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)


class Workers:
    """One for each build environment, for a command that builds again and again."""

    def __init__(self) -> None:
        self._running: dict[Path, Worker] = {}
        self.toolkits: set[Path] = set()  # the next round starts with no look at these

    def get(self, launch: Launch) -> Worker:
        if (worker := self._running.get(launch.python)) and not worker.is_fit_for(launch):
            self._running.pop(launch.python).close()
        if launch.python not in self._running:
            self._running[launch.python] = Worker(launch)
        return self._running[launch.python]

    def warm_one(self, python: Path) -> Worker | None:
        worker = self._running.get(python)
        return worker if worker and worker.is_warm and worker.is_alive() else None

    def close(self) -> None:
        while self._running:
            self._running.popitem()[1].close()


@contextmanager
def worker_for(launch: Launch, workers: Workers | None) -> Iterator[Worker]:
    """One of `workers`, or else one for this block alone."""
    if workers:
        yield workers.get(launch)
    else:
        with closing(Worker(launch)) as worker:
            yield worker
