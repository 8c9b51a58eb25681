"""How far a running build is, from what it has written so far."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from wheelweld.buildhooks import journal
from wheelweld.building.builder import BuildRequest
from wheelweld.console import Output
from wheelweld.sources.listing import COMPILED_SUFFIXES, is_built
from wheelweld.sources.snapshot import Snapshot

# How Ninja and CMake's makefiles count. cythonize() counts so too, but leaves out the compiles.
_COUNTER = re.compile(rb"^\[(?:(\d+)/(\d+)| *(\d+%))\](?! Cythonizing)", re.MULTILINE)
_TAIL = 1 << 16


def output_of(request: BuildRequest, log: Path, journal_file: Path) -> Output:
    return Output(request.label, log, partial(_how_far, request.snapshot, log, journal_file))


def _how_far(snapshot: Snapshot, log: Path, journal_file: Path) -> str:
    """The build tool's own count, or else that of the steps which the hooks have logged."""
    with suppress(FileNotFoundError), log.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL))
        if counters := _COUNTER.findall(stream.read()):
            done, total, percent = map(os.fsdecode, counters[-1])
            return percent or f"step {done} of {total}"
    try:
        logged = journal_file.read_bytes()
    except FileNotFoundError:
        return ""
    logged = logged.rpartition(f'["{journal.NEW_COPY}"]'.encode())[2]
    suffixes = [path.suffix for path in snapshot.paths if is_built(snapshot.package.path, path)]
    kinds = {
        "cython": ("cythonized", suffixes.count(".pyx")),
        "compile": ("compiled", sum(suffix in COMPILED_SUFFIXES for suffix in suffixes)),
    }
    counts = []
    for kind, (verb, sources) in kinds.items():
        if steps := logged.count(f'["{journal.STEP}", "{kind}"'.encode()):
            counts.append(f"{verb} {steps} of about {max(steps, sources)}")
    return ", ".join(counts)
