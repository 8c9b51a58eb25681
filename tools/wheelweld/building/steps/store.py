"""Kept steps: <store>/<digest of the command>/<digest of the dependencies>/ holds the outputs."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import notes, settings
from .dependencies import Dependencies, absolute, file_digest
from .recipes import Recipe
from .releases import are_installed, cuda_releases

_MANIFEST = "step.json"
_VARIANTS_KEPT = 8


class Kept(NamedTuple):
    dependencies: Dependencies
    outputs: dict[str, str] | None  # path: digest. None for a step that must run every time
    result: dict[str, Any]
    releases: dict[str, str]  # of the CUDA headers, libraries and bindings that it read

    @classmethod
    def read(cls, folder: str) -> Kept:
        with open(os.path.join(folder, _MANIFEST), encoding="utf-8") as stream:
            dependencies, *others = json.load(stream)
        return cls(Dependencies(*dependencies), *others)


class Step:
    """One call of a tool. `command` is everything that decides its result, apart from files."""

    def __init__(self, kind: str, recipe: Recipe, *command: object) -> None:
        self._kind = kind
        self.recipe = recipe
        self.key = digest_of([kind, recipe.cwd, command])
        self._folder = os.path.join(settings.current().store, self.key)

    def replay(self) -> dict[str, Any] | None:
        """Put back the outputs of an earlier call with the same inputs, and return its result."""
        for folder in self._variants():
            try:
                kept = Kept.read(folder)
            except (OSError, ValueError, TypeError):
                continue
            outputs = kept.outputs
            if (
                outputs
                and are_installed(kept.releases)
                and not kept.dependencies.first_change(outputs)
                and _restore(folder, outputs)
            ):
                self._note(folder, ran=False)
                return kept.result
        return None

    def keep(
        self,
        dependencies: Dependencies,
        outputs: Iterable[str] | None,
        result: dict[str, Any],
        *,
        ran: bool = True,
    ) -> None:
        for folder in self._variants()[_VARIANTS_KEPT:]:
            shutil.rmtree(folder, ignore_errors=True)
        folder = os.path.join(self._folder, digest_of(dependencies))
        os.makedirs(folder, exist_ok=True)
        digests = {path: file_digest(path) for path in sorted(map(absolute, outputs or ()))}
        for path, digest in digests.items():
            shutil.copy(path, os.path.join(folder, digest))
        kept = Kept(dependencies, digests or None, result, cuda_releases(dependencies.files))
        # Written last and whole: a step that was killed before this line does not exist.
        draft = os.path.join(folder, os.urandom(8).hex())
        with open(draft, "w", encoding="utf-8") as stream:
            stream.write(json.dumps(kept, default=as_json))
        os.replace(draft, os.path.join(folder, _MANIFEST))
        self._note(folder, ran=ran)

    def _variants(self) -> list[str]:
        """The folders of the calls with this command, the last one used first."""
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else ()
        folders = (os.path.join(self._folder, name) for name in names)
        return sorted(folders, key=os.path.getmtime, reverse=True)

    def _note(self, folder: str, *, ran: bool) -> None:
        os.utime(folder)  # pruning goes by last use
        name = os.path.relpath(folder, settings.current().store)
        notes.note(notes.STEP, self._kind, ran, name, self.recipe)


def _restore(folder: str, outputs: dict[str, str]) -> bool:
    outputs = {path: digest for path, digest in outputs.items() if file_digest(path) != digest}
    if any(file_digest(os.path.join(folder, digest)) != digest for digest in outputs.values()):
        return False
    for path, digest in outputs.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        make_way(path)
        shutil.copy(os.path.join(folder, digest), path)
    return True


def make_way(output: str) -> None:
    """gcc maps a precompiled header into memory, and crashes if it is then written over."""
    if output.endswith(".gch") and os.path.isfile(output):
        os.remove(output)


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=as_json).encode()).hexdigest()[:32]


def as_json(value: object) -> object:
    if isinstance(value, (set, frozenset)):
        return sorted(map(repr, value))
    # The repr of a function holds its address, which differs in each process.
    return getattr(value, "__qualname__", None) or repr(value)
