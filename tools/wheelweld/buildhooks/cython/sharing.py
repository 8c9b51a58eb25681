"""Cythonizing a module once for all Pythons: the generated code is the same under each.

The builds for different Pythons have different folders, so a shared step has placeholders for them.
"""

from __future__ import annotations

import json
import os
import re
import sys
import zlib
from contextlib import suppress
from typing import NamedTuple

from ... import memos
from .. import adapters, settings
from ..store.inputs import file_digest
from ..store.steps import Manifest

_METADATA = re.compile(r"/\* BEGIN: Cython Metadata.*?END: Cython Metadata \*/", re.S)


class _Shared(NamedTuple):
    key: str
    manifest: Manifest
    texts: dict[str, str]  # of the outputs


class SharedStep:
    """The last time that a module was cythonized, under whichever Python."""

    def __init__(self, module: str, *key_parts: object) -> None:
        self._file = os.path.join(settings.of_cache().cythonized, memos.cache_key(module))
        self._places = _places()
        # The generated code holds compressed strings, and one zlib differs from the next.
        compression = zlib.compress(ascii([*range(999)]).encode(), 9).hex()
        self._key = memos.cache_key(self._portable([os.getcwd(), key_parts]), compression)

    def restore(self) -> Manifest | None:
        """Write the outputs, if its inputs are ours."""
        shared = memos.load(self._file, self._local)
        if not (shared and shared.key == self._key and shared.manifest.holds(os.environ)):
            return None
        for path, text in shared.texts.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w", encoding="latin-1", newline="") as output:
                output.write(text)
        return shared.manifest._replace(outputs={path: file_digest(path) for path in shared.texts})

    def store(self, manifest: Manifest) -> None:
        texts = {}
        for path in manifest.outputs:
            with open(path, encoding="latin-1", newline="") as stream:
                texts[path] = stream.read()
        # A path in the code itself may be relative, or be in the compressed strings too.
        telling = [*self._places.values(), os.path.basename(settings.of_cache().home), _python()]
        code = [_METADATA.sub("", text, count=1) for text in texts.values()]
        if any(name in text for name in telling for text in code):
            return
        with suppress(FileNotFoundError):  # another command has just freed the folder
            memos.save(self._file, self._portable(_Shared(self._key, manifest, texts)))

    def _portable(self, value: object) -> str:
        serialized = memos.serialize(value)
        for placeholder, path in self._places.items():
            serialized = serialized.replace(json.dumps(path)[1:-1], placeholder)
        return serialized

    def _local(self, serialized: str) -> _Shared:
        for placeholder, path in self._places.items():
            serialized = serialized.replace(placeholder, json.dumps(path)[1:-1])
        key, manifest, texts = json.loads(serialized)
        return _Shared(key, Manifest.decode(manifest), texts)


def _places() -> dict[str, str]:
    """Inner folders first. Each placeholder has a character that JSON would have escaped."""
    cython = os.path.dirname(adapters.cython_folders()[0])
    places = {"site": cython, "prefix": sys.prefix, "home": settings.of_cache().home}
    return {f"\0{name}\0": path for name, path in places.items()}


def _python() -> str:
    return f"python{sys.version_info[0]}.{sys.version_info[1]}"
