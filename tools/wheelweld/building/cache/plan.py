"""How a full build got from each file of its copy to the members of the wheel."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld.building.cache.journal import Journal, NotedStep
from wheelweld.building.cache.receipt import digest_of
from wheelweld.building.steps import notes
from wheelweld.building.steps.compiling import PRECOMPILE
from wheelweld.building.steps.cython import PXDS
from wheelweld.files import write_text


class PlannedStep(NamedTuple):
    kind: str
    key: str
    recipe: list[Any]
    reads: dict[str, str]  # the build's own files: a digest, or "" for one that was only found
    writes: list[str]
    outcome: str  # a digest of all else that the back end or a guard learnt from it

    @classmethod
    def of(cls, step: NotedStep, own: tuple[str, ...]) -> "PlannedStep":
        met = dict.fromkeys(step.kept.dependencies.candidates, "") | step.kept.dependencies.files
        plain = ((_plain(path), digest) for path, digest in met.items())
        reads = {path: digest for path, digest in plain if path.startswith(own)}
        result = {name: value for name, value in step.kept.result.items() if name != PXDS}
        writes = sorted(map(_plain, step.kept.outputs or ()))
        outcome = digest_of(result, step.kept.releases)
        return cls(step.kind, step.key, step.recipe, reads, writes, outcome)


@dataclass
class Plan:
    steps: list[PlannedStep]  # each after those whose outputs it reads
    members: dict[str, list[tuple[str, int]]]  # the names and compression of each packed file
    scans: dict[str, str]  # a digest of the cimports and includes that Cython found in each file
    touched: list[str]  # files and folders whose contents may have swayed the back end
    pxds: list[Any]  # the installed ones that Cython parsed, each with a recipe that did
    unsettled: list[str] = field(default_factory=list)  # changed by a patch that did not end
    failed_on: str = ""  # a digest of the inputs of that patch, if a step of it failed

    @classmethod
    def of(
        cls, journal: Journal, own: tuple[str, ...], sources: Collection[str], touched: list[str]
    ) -> "Plan | None":
        """None unless every step left its outputs, and the wheel was packed file by file."""
        noted = [step for step in journal.last_copy().steps if step.kind != PRECOMPILE]
        steps = [PlannedStep.of(step, own) for step in noted]
        handled, touched = journal.last_copy().entries, [*touched, *journal.touched]
        was_read_back = any(path.endswith(".whl") for path in touched)
        if was_read_back or not (handled[notes.PACKED] and all(step.writes for step in steps)):
            return None
        origins = {copy: original for original, copy in handled[notes.COPIED]}
        members: dict[str, list[tuple[str, int]]] = {}
        for path, name, method in handled[notes.PACKED]:
            members.setdefault([*_lineage(path, origins)][-1], []).append((name, method))
        doubtful = _doubtful(steps, handled[notes.COPIED], sources, touched)
        touched += [path for copy in doubtful for path in _lineage(copy, origins)]
        pxds = {tuple(pxd): s.recipe for s in noted for pxd in s.kept.result.get(PXDS, ())}
        return cls(
            steps, members, dict(handled[notes.SCANNED]), sorted({*touched}), [*pxds.items()]
        )

    @classmethod
    def read(cls, file: Path) -> "Plan | None":
        try:
            plan = cls(**json.loads(file.read_bytes()))
            plan.steps = [PlannedStep(*fields) for fields in plan.steps]
        except (OSError, ValueError, TypeError):
            return None
        return plan

    def write(self, file: Path) -> None:
        write_text(file, json.dumps(vars(self)))

    def is_touched(self, path: str) -> bool:
        return _is_under(path, self.touched)

    def waves(self, edited: Iterable[str]) -> list[list[int]]:
        """The places of the steps that an edit reaches. Each wave waits for the one before."""
        made_in = dict.fromkeys(edited, -1)
        waves: list[list[int]] = []
        last_translation = -1  # an edited C file may now include a header that Cython writes
        for place, step in enumerate(self.steps):
            if waited_for := [made_in[path] for path in step.reads if path in made_in]:
                if step.kind == "cython":
                    wave = max(waited_for) + 1
                    last_translation = max(last_translation, wave)
                else:
                    wave = max(*waited_for, last_translation) + 1
                if wave == len(waves):
                    waves.append([])
                waves[wave].append(place)
                made_in |= dict.fromkeys(step.writes, wave)
        return waves


def _doubtful(
    steps: list[PlannedStep], copies: list[Any], sources: Collection[str], touched: list[str]
) -> Iterator[str]:
    """The files whose contents a patch could not tell from one source file or one step."""
    makers = Counter([*sources, *(path for step in steps for path in step.writes)])
    makers.update(copy for _, copy in set(copies))
    yield from (path for path, count in makers.items() if count > 1)
    # A patch makes no copies, so none may be used for anything but packing.
    read, swayed = {path for step in steps for path in step.reads}, set(touched)
    for original, copy in copies:
        if copy in read or makers[copy] > 1 or _is_under(copy, swayed):
            yield from (original, copy)
    # Nor may a step have read an output before it was written.
    unwritten = {path for step in steps for path in step.writes}
    for step in steps:
        yield from unwritten.intersection(step.reads)
        unwritten.difference_update(step.writes)


def _lineage(path: str, origins: dict[str, str]) -> Iterator[str]:
    """The file, what it is a copy of, and so on."""
    seen = set()
    while path and path not in seen:
        yield path
        seen.add(path)
        path = origins.get(path, "")


def _is_under(path: str, places: Collection[str]) -> bool:
    while path not in places:
        if path == (path := os.path.dirname(path)):
            return False
    return True


def _plain(path: str) -> str:
    """Links are followed, as the back end may have reached one file by two names."""
    return os.path.realpath(path) if ".." in path else os.path.normpath(path)
