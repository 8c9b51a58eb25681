"""The step store: <store>/<cache key>/<digest of the dependencies>/ holds a step's outputs."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from typing import Any, NamedTuple

from ... import memos
from .. import journal, settings
from ..cuda_releases import are_installed, cuda_releases
from ..journal import Invocation
from .dependencies import Dependencies, absolute, file_digest

_MANIFEST = "manifest"
_ENTRIES_FOR_A_KEY = 8


class CannotRedoError(Exception):
    """Here the step would not be the one that the backend ran."""


class Manifest(NamedTuple):
    """One entry of the store."""

    dependencies: Dependencies
    outputs: dict[str, str] | None  # path: digest. None for a step that must run every time
    result: dict[str, Any]  # what the caller gets besides the outputs
    compiler: str  # as it names itself
    releases: dict[str, str]  # of the CUDA headers, libraries and bindings that it read

    @classmethod
    def load(cls, folder: str) -> Manifest | None:
        file = os.path.join(folder, _MANIFEST)
        return memos.load(file, lambda fields: cls(Dependencies(*fields[0]), *fields[1:]))


class Step:
    """One call of a tool. `key_parts` are all that decides its result, apart from files."""

    def __init__(self, kind: str, invocation: Invocation, *key_parts: object) -> None:
        self._kind = kind
        self.invocation = invocation
        self.key = memos.cache_key(kind, invocation.cwd, key_parts)
        self._folder = os.path.join(settings.of_cache().store, self.key)

    def restore(self) -> dict[str, Any] | None:
        """On a cache hit, put the outputs in place and return the result."""
        for folder in self._entries():
            manifest = Manifest.load(folder)
            if (
                manifest
                and manifest.outputs
                and are_installed(manifest.releases)
                and not manifest.dependencies.first_change(manifest.outputs)
                and _restore_outputs(folder, manifest.outputs)
            ):
                self._log(folder, manifest, ran=False)
                return manifest.result
        return None

    def store(
        self,
        dependencies: Dependencies,
        outputs: Iterable[str] | None,
        result: dict[str, Any] | None = None,
        *,
        compiler: str = "",
        ran: bool = True,
    ) -> None:
        for folder in self._entries()[_ENTRIES_FOR_A_KEY:]:
            shutil.rmtree(folder, ignore_errors=True)
        folder = os.path.join(self._folder, memos.cache_key(dependencies))
        os.makedirs(folder, exist_ok=True)
        digests = {path: file_digest(path) for path in sorted(map(absolute, outputs or ()))}
        for path, digest in digests.items():
            shutil.copy(path, os.path.join(folder, digest))
        releases = cuda_releases(dependencies.files)
        manifest = Manifest(dependencies, digests or None, result or {}, compiler, releases)
        # Last, so that a step that was killed before this line does not exist.
        memos.save(os.path.join(folder, _MANIFEST), manifest)
        self._log(folder, manifest, ran=ran)

    def _entries(self) -> list[str]:
        """The folders of the calls with this cache key, the last one used first."""
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else ()
        folders = (os.path.join(self._folder, name) for name in names)
        return sorted(folders, key=os.path.getmtime, reverse=True)

    def _log(self, folder: str, manifest: Manifest, *, ran: bool) -> None:
        os.utime(folder)  # pruning goes by last use
        entry = os.path.relpath(folder, settings.of_cache().store)
        journal.log(journal.STEP, self._kind, ran, self.invocation, entry)
        journal.log(journal.RELEASES, manifest.releases)
        if manifest.compiler:
            journal.log(journal.COMPILER, manifest.compiler)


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
