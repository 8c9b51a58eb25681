"""The step store: <store>/<cache key>/<digests of the inputs>/ holds a step's outputs."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ... import memos
from .. import journal, settings
from ..cuda_releases import are_installed
from ..journal import Invocation
from ..observation import Observation, describe, kind_in, unobserved
from .inputs import Inputs, file_digest, remember_digests

_MANIFEST = "manifest"
_ENTRIES_FOR_A_KEY = 8


class CannotRedoError(Exception):
    """Here the step would not be the one that the backend ran."""


class Manifest(NamedTuple):
    """One entry of the store."""

    inputs: Inputs
    programs: dict[str, str | None]  # each name that it looked for on PATH, and where that led
    outputs: dict[str, str]  # path: digest
    result: dict[str, Any]  # what the caller gets besides the outputs
    compiler: str  # as it names itself
    releases: dict[str, str]  # of the CUDA headers, libraries and bindings that it read

    @classmethod
    def load(cls, folder: str) -> Manifest | None:
        return memos.load(os.path.join(folder, _MANIFEST), cls.decode)

    @classmethod
    def decode(cls, fields: list[Any]) -> Manifest:
        return cls(Inputs.decode(fields[0]), *fields[1:])

    def holds(self, env: Mapping[str, str]) -> bool:
        return (
            are_installed(self.releases)
            and not self.inputs.first_change(settings.current().copy or "\0")
            and all(which(name, env) == found for name, found in self.programs.items())
        )


def manifest_of(
    seen: Observation,
    inputs: Inputs,
    env: Mapping[str, str],
    result: dict[str, Any],
    compiler: str = "",
) -> Manifest | None:
    """None for a step that must run every time, as putting files back would not do all it does."""
    outputs = [path for path in seen.written if os.path.lexists(path) and not os.path.isdir(path)]
    has_removed = any(was and not os.path.lexists(path) for path, was in seen.written.items())
    changes_in_place = any(path in seen.read for path in outputs)
    are_plain = all(os.path.isfile(path) and not os.path.islink(path) for path in outputs)
    if seen.why_uncacheable or has_removed or changes_in_place or not (outputs and are_plain):
        return None
    if seen.native:  # which the guards have to see each time
        return None
    folders = set(env.get("PATH", "").split(os.pathsep))
    met = (path.rpartition("/") for path in (*seen.looked, *seen.read))
    names = {name for folder, _, name in met if folder in folders}
    return Manifest(
        inputs,
        {name: which(name, env) for name in sorted(names)},
        {path: file_digest(path) for path in sorted(outputs)},
        result,
        compiler,
        seen.releases,
    )


class Step:
    """One call of a tool. `key_parts` are all that decides its result, apart from files.

    `named` are files that the call names. An entry's name starts with their digest, so that
    after an edit the other manifests need not be read.
    """

    def __init__(
        self, kind: str, invocation: Invocation, *key_parts: object, named: Sequence[str]
    ) -> None:
        self._kind = kind
        self.digest_of_named = memos.cache_key(*map(file_digest, named))[:8]
        self.invocation = invocation
        self.key = memos.cache_key(kind, invocation.cwd, key_parts)
        self.manifest: Manifest | None = None  # once it is restored or stored
        self.previous: Manifest | None = None  # after a cache miss, the one that was used last
        self._folder = os.path.join(settings.of_cache().store, self.key)

    def restore(self, env: Mapping[str, str]) -> dict[str, Any] | None:
        """On a cache hit, put the outputs in place and return the result."""
        entries, load = self._entries(), cache(Manifest.load)
        for folder in (e for e in entries if os.path.basename(e).startswith(self.digest_of_named)):
            manifest = load(folder)
            if manifest and manifest.holds(env) and _restore_outputs(folder, manifest.outputs):
                self._log(folder, manifest, ran=False)
                return manifest.result
        self.previous = load(entries[0]) if entries else None
        if self.previous:  # or the compiler would be hashed again
            remember_digests(self.previous.inputs.files.values())
        return None

    def store(self, manifest: Manifest, *, ran: bool = True) -> None:
        for folder in self._entries()[_ENTRIES_FOR_A_KEY:]:
            shutil.rmtree(folder, ignore_errors=True)
        inputs = manifest.inputs
        digests = {path: state.digest for path, state in inputs.files.items()}
        of_all = memos.cache_key(digests, inputs.looks, inputs.listings, inputs.missing)
        folder = os.path.join(self._folder, self.digest_of_named + of_all)
        os.makedirs(folder, exist_ok=True)
        for path, digest in manifest.outputs.items():
            shutil.copy(path, os.path.join(folder, digest))
        # Last, so that a step that was killed before this line does not exist.
        memos.save(os.path.join(folder, _MANIFEST), manifest)
        self._log(folder, manifest, ran=ran)

    def _entries(self) -> list[str]:
        """The folders of the calls with this cache key, the last one used first."""
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else ()
        folders = (os.path.join(self._folder, name) for name in names)
        return sorted(folders, key=os.path.getmtime, reverse=True)

    def _log(self, folder: str, manifest: Manifest, *, ran: bool) -> None:
        self.manifest = manifest
        os.utime(folder)  # pruning goes by last use
        entry = os.path.relpath(folder, settings.of_cache().store)
        journal.log(journal.STEP, self._kind, ran, self.invocation, entry)
        journal.log(journal.RELEASES, manifest.releases)
        if manifest.compiler:
            journal.log(journal.COMPILER, manifest.compiler)


def which(name: str, env: Mapping[str, str]) -> str | None:
    """As `shutil.which`, whose calls would each stop for the observer."""
    for folder in env.get("PATH", os.defpath).split(os.pathsep):
        path = os.path.join(folder, name)
        if kind_in(describe(path, unobserved(path))).endswith("program"):
            return path
    return None


def _restore_outputs(folder: str, outputs: dict[str, str]) -> bool:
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
