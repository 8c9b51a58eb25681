"""Steps that the builds for all Pythons share.

Those builds have different folders, so a shared step has placeholders for them. Its inputs are
checked under the folders of the build that takes it.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from ... import memos
from .. import settings
from .inputs import file_digest
from .steps import Manifest


class Places:
    """The paths that are particular to one Python's build, by a name that all builds give them."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self.paths = list(paths.values())
        inner_first = sorted(paths.items(), key=lambda item: -len(item[1]))
        # Each placeholder has a character that JSON would have escaped.
        self._serialized = {f"\0{name}\0": json.dumps(path)[1:-1] for name, path in inner_first}

    def portable(self, value: object) -> str:
        serialized = memos.serialize(value)
        for placeholder, path in self._serialized.items():
            serialized = serialized.replace(path, placeholder)
        return serialized

    def local(self, serialized: str) -> str:
        for placeholder, path in self._serialized.items():
            serialized = serialized.replace(placeholder, path)
        return serialized


class _Entry(NamedTuple):
    key: str
    manifest: Manifest
    texts: dict[str, str]  # the outputs that may name a place. The others are files beside it


class SharedStep:
    """The last time that the step of this `name` ran, under whichever Python."""

    def __init__(self, name: str, key: str, places: Places) -> None:
        self._file = os.path.join(settings.of_cache().shared, memos.cache_key(name))
        self._key, self._places = key, places

    def restore(self, env: Mapping[str, str]) -> Manifest | None:
        """Write the outputs, if its inputs are ours."""
        # An entry is slow to read, and after an edit it has another key.
        if memos.load(f"{self._file}-key", str) != self._key:
            return None
        entry = memos.load(self._file, self._decode)
        if not (entry and entry.key == self._key and entry.manifest.holds(env)):
            return None
        for number, (path, digest) in enumerate(entry.manifest.outputs.items()):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if path in entry.texts:
                with open(path, "w", encoding="latin-1", newline="") as output:
                    output.write(entry.texts[path])
                continue
            with suppress(FileNotFoundError):
                shutil.copy(f"{self._file}-{number}", path)
            if file_digest(path) != digest:  # as while another build stores its own
                return None
        outputs = {path: file_digest(path) for path in entry.manifest.outputs}
        return entry.manifest._replace(outputs=outputs)

    def store(self, manifest: Manifest, texts: dict[str, str]) -> None:
        with suppress(FileNotFoundError):  # another command has just freed the folder
            for number, path in enumerate(manifest.outputs):
                if path not in texts:
                    shutil.copy(path, f"{self._file}-{number}")
            memos.save(self._file, self._places.portable(_Entry(self._key, manifest, texts)))
            memos.save(f"{self._file}-key", self._key)

    def _decode(self, serialized: str) -> _Entry:
        key, manifest, texts = json.loads(self._places.local(serialized))
        return _Entry(key, Manifest.decode(manifest), texts)


def read_text(path: str) -> str:
    with open(path, encoding="latin-1", newline="") as stream:
        return stream.read()
