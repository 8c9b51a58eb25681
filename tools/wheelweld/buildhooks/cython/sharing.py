"""Cythonizing a module once for all Pythons: the generated code is the same under each."""

from __future__ import annotations

import os
import re
import sys
import zlib

from ... import memos
from .. import adapters, settings
from ..store.sharing import Places, SharedStep, read_text
from ..store.steps import Manifest

_METADATA = re.compile(r"/\* BEGIN: Cython Metadata.*?END: Cython Metadata \*/", re.S)


class SharedModule:
    def __init__(self, source: str, *key_parts: object) -> None:
        site, home = os.path.dirname(adapters.cython_folders()[0]), settings.of_cache().home
        self._places = Places({"site": site, "prefix": sys.prefix, "home": home})
        # The generated code holds compressed strings, and one zlib differs from the next.
        compression = zlib.compress(ascii([*range(999)]).encode(), 9).hex()
        key = memos.cache_key(self._places.portable([os.getcwd(), key_parts]), compression)
        self._step = SharedStep(source, key, self._places)

    def restore(self) -> Manifest | None:
        return self._step.restore(os.environ)

    def store(self, manifest: Manifest) -> None:
        texts = {path: read_text(path) for path in manifest.outputs}
        # A path in the code itself may be relative, or be in the compressed strings too.
        python = f"python{sys.version_info[0]}.{sys.version_info[1]}"
        telling = [*self._places.paths, os.path.basename(settings.of_cache().home), python]
        code = [_METADATA.sub("", text, count=1) for text in texts.values()]
        if not any(name in text for name in telling for text in code):
            self._step.store(manifest, texts)
