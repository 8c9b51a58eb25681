"""How a run of the backend got from each file of its copy to the members of the wheel."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wheelweld import memos
from wheelweld.buildcache.build_dir import CachedBuildDir
from wheelweld.buildcache.step_store import StoredStep
from wheelweld.buildhooks.compiler.step import PRECOMPILE
from wheelweld.buildhooks.journal import COPIED, PACKED, SCANNED, Invocation
from wheelweld.buildhooks.syscalls import CHANGE, READ
from wheelweld.building.journal import Journal


class GraphStep(NamedTuple):
    kind: str
    key: str
    invocation: Invocation
    reads: dict[str, str]  # the build's own files: a digest, or "" for one that was only found
    writes: list[str]
    outcome: str  # a digest of all else that the backend or a guard learnt from it

    @classmethod
    def of(cls, step: StoredStep, own: tuple[str, ...]) -> "GraphStep":
        manifest = step.manifest
        found = (
            path for path, kind in manifest.inputs.looks.items() if kind in ("file", "program")
        )
        met = dict.fromkeys(found, "") | {p: s.digest for p, s in manifest.inputs.files.items()}
        plain = ((_plain(path), digest) for path, digest in met.items() if path.startswith(own))
        reads = {path: digest for path, digest in plain if path.startswith(own)}
        writes = sorted(map(_plain, manifest.outputs))
        outcome = manifest.result.get("fields"), manifest.compiler, manifest.releases
        return cls(step.kind, step.key, step.invocation, reads, writes, memos.cache_key(outcome))


@dataclass
class BuildGraph:
    steps: list[GraphStep]  # each after those whose outputs it reads
    members: dict[str, list[tuple[str, int]]]  # the names and compression of each packed file
    scans: dict[str, str]  # a digest of the cimports and includes that Cython found in each file
    used_by_backend: list[str]  # files and folders whose contents may have swayed the backend
    pxds: list[Any]  # the installed ones that Cython parsed, each with an invocation that did
    dirty: list[str] = field(default_factory=list)  # changed by a patch that did not end
    failed_on: str = ""  # a digest of that patch's sources, if a step of it failed

    @classmethod
    def of(
        cls,
        journal: Journal,
        stored: list[StoredStep],
        build_dir: CachedBuildDir,
        sources: Collection[str],
        used_by_backend: list[str],
    ) -> "BuildGraph | None":
        """None unless the wheel was packed file by file. `journal` is of the hook that built it."""
        used_by_backend = [
            p
            for p in (*used_by_backend, *journal.used_by_backend)
            if f"{p}/".startswith(build_dir.own_prefixes)
        ]
        stored = [step for step in stored if step.kind != PRECOMPILE]
        steps = [GraphStep.of(step, build_dir.own_prefixes) for step in stored]
        handled = journal.entries
        uses = (item for seen in journal.observations for item in seen.used_by_backend.items())
        was_read_back = any(path.endswith(".whl") and {READ, CHANGE} & {*how} for path, how in uses)
        if was_read_back or not handled[PACKED]:
            return None
        origins = {copy: original for original, copy in handled[COPIED]}
        members: dict[str, list[tuple[str, int]]] = {}
        for path, name, method in handled[PACKED]:
            *_, original = _lineage(path, origins)
            members.setdefault(original, []).append((name, method))
        doubtful = _doubtful(steps, handled[COPIED], sources, used_by_backend)
        used_by_backend += [path for copy in doubtful for path in _lineage(copy, origins)]
        pxds = {tuple(p): s.invocation for s in stored for p in s.manifest.result.get("pxds", ())}
        return cls(
            steps, members, dict(handled[SCANNED]), sorted({*used_by_backend}), [*pxds.items()]
        )

    @classmethod
    def load(cls, file: Path) -> "BuildGraph | None":
        def decode(fields: dict[str, Any]) -> BuildGraph:
            fields["steps"] = [GraphStep(*step) for step in fields["steps"]]
            return cls(**fields)

        return memos.load(file, decode)

    def save(self, file: Path) -> None:
        memos.save(file, vars(self))

    def is_used_by_backend(self, path: str) -> bool:
        return _is_under(path, self.used_by_backend)

    def waves(self, edited: Iterable[str]) -> list[list[int]]:
        """The indexes of the steps that an edit reaches. Each wave waits for the one before."""
        made_in = dict.fromkeys(edited, -1)
        waves: list[list[int]] = []
        last_cythonized = -1  # an edited C file may now include a header that Cython writes
        for index, step in enumerate(self.steps):
            if waited_for := [made_in[path] for path in step.reads if path in made_in]:
                if step.kind == "cython":
                    wave = max(waited_for) + 1
                    last_cythonized = max(last_cythonized, wave)
                else:
                    wave = max(*waited_for, last_cythonized) + 1
                if wave == len(waves):
                    waves.append([])
                waves[wave].append(index)
                made_in |= dict.fromkeys(step.writes, wave)
        return waves


def _doubtful(
    steps: list[GraphStep], copies: list[Any], sources: Collection[str], used_by_backend: list[str]
) -> Iterator[str]:
    """The files whose contents a patch could not tell from one source file or one step."""
    makers = Counter([*sources, *(path for step in steps for path in step.writes)])
    makers.update(copy for _, copy in set(copies))
    yield from (path for path, count in makers.items() if count > 1)
    # A patch makes no copies, so none may be used for anything but packing.
    read, swayed = {path for step in steps for path in step.reads}, set(used_by_backend)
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
        parent = os.path.dirname(path)
        if parent == path:
            return False
        path = parent
    return True


def _plain(path: str) -> str:
    """Links are followed, as the backend may have reached one file by two names."""
    return os.path.realpath(path)
