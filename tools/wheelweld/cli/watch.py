"""`--watch`: one round of a command now, and another after each save."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, NoReturn

from wheelweld.buildcache.workers import Workers
from wheelweld.config.project import Package, Project
from wheelweld.console import Progress, inert, stderr_progress
from wheelweld.environments.cache import KINDS
from wheelweld.environments.cleaning import finish_with_cache
from wheelweld.errors import WheelweldError

Selection = tuple[Project, Sequence[Package]]


class Round(NamedTuple):
    summary: str
    document: Mapping[str, object]  # as `--json` prints it
    # The files of the checkout that the builds read, beyond their source.
    discovered: Sequence[Path] = ()
    written: Sequence[Path] = ()  # reports, which must not start the next round


def watch(
    select: Callable[[], Selection],
    work: Callable[[Progress, Workers], Round],
    verbosity: int,
    *,
    as_json: bool,
) -> NoReturn:
    """It ends with Ctrl-C. `select` reads the settings, which may change between rounds too."""
    from wheelweld.sources.watching import Watcher

    for ending in (signal.SIGINT, signal.SIGTERM):  # a script's background job ignores the first
        signal.signal(ending, signal.default_int_handler)
    watcher, saved, number = Watcher(), list[Path](), 0
    select()  # with nothing to watch, a refusal ends the command
    with closing(Workers()) as workers:
        while True:
            number, started = number + 1, time.monotonic()
            try:
                project, packages = select()
                settings = [project.root / "pyproject.toml", project.versions.file]
                followed = project.with_siblings(packages)
                settings += [file for p in followed if p.uv for file in p.uv.files]
                watcher.follow(followed, filter(None, settings))
                is_shown = verbosity > 0 or not saved
                done = work(stderr_progress(verbosity) if is_shown else Progress(), workers)
            except (WheelweldError, OSError) as error:
                done = failed_round(error, workers)
            watcher.follow_also(done.discovered)
            watcher.ignore(done.written)
            seconds = time.monotonic() - started
            line = f"round {number}{_cause(saved)}: {done.summary} ({seconds:.1f} s)"
            print(json.dumps(done.document) if as_json else inert(line), flush=True)
            # The next round needs the same entries.
            finish_with_cache(Progress(), but=KINDS, trusting=workers.toolkits)
            workers.toolkits.clear()
            saved = watcher.wait()


def failed_round(error: Exception, workers: Workers) -> Round:
    print(inert(f"error: {error}"), file=sys.stderr, flush=True)
    workers.toolkits.clear()  # damage to one may be the cause
    return Round("failed", {"ok": False, "error": str(error)})


def _cause(saved: Sequence[Path]) -> str:
    if not saved:
        return ""
    more = f" and {len(saved) - 1} more" if len(saved) > 1 else ""
    return f", {os.path.relpath(saved[0])}{more}"
