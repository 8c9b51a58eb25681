"""One translation by Cython for all Pythons: its C is the same under each.

The builds for different Pythons have different folders, so a shared step has names in their place.
"""

from __future__ import annotations

import json
import os
import re
import sys
import zlib
from contextlib import suppress
from typing import Any

from . import settings
from .dependencies import Dependencies
from .store import as_json, digest_of

_METADATA = re.compile(r"/\* BEGIN: Cython Metadata.*?END: Cython Metadata \*/", re.S)


class SharedStep:
    """The last translation of a module, by whichever Python."""

    def __init__(self, module: str, *command: object) -> None:
        self._file = os.path.join(settings.current().shared, digest_of(module))
        self._places = _places()
        # The generated code holds compressed strings, and one zlib differs from the next.
        compression = zlib.compress(ascii([*range(999)]).encode(), 9).hex()
        spelt = json.dumps([os.getcwd(), command], default=as_json)
        self._key = digest_of([self._portable(spelt), compression])

    def borrow(self) -> tuple[Dependencies, list[str], dict[str, Any]] | None:
        """Write the outputs, if its inputs are ours. Returns what `lend` was given."""
        try:
            with open(self._file, encoding="utf-8") as stream:
                key, read, outputs, result = json.loads(self._local(stream.read()))
        except (OSError, ValueError):
            return None
        dependencies = Dependencies(*read)
        if key != self._key or dependencies.first_change(outputs):
            return None
        for path, text in outputs.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w", encoding="latin-1", newline="") as output:
                output.write(text)
        return dependencies, list(outputs), result

    def lend(self, dependencies: Dependencies, outputs: list[str], result: dict[str, Any]) -> None:
        texts = {}
        for path in outputs:
            with open(path, encoding="latin-1", newline="") as stream:
                texts[path] = stream.read()
        # A path in the code itself may be relative, or be in the compressed strings too.
        telling = [*self._places.values(), os.path.basename(settings.current().home), _python()]
        code = [_METADATA.sub("", text, count=1) for text in texts.values()]
        if any(word in text for word in telling for text in code):
            return
        spelt = json.dumps([self._key, dependencies, texts, result], default=as_json)
        draft = f"{settings.current().journal}-{os.urandom(8).hex()}"
        with open(draft, "w", encoding="utf-8") as stream:
            stream.write(self._portable(spelt))
        with suppress(FileNotFoundError):  # another command has just freed the folder
            os.replace(draft, self._file)

    def _portable(self, spelt: str) -> str:
        for name, path in self._places.items():
            spelt = spelt.replace(json.dumps(path)[1:-1], name)
        return spelt

    def _local(self, spelt: str) -> str:
        for name, path in self._places.items():
            spelt = spelt.replace(name, json.dumps(path)[1:-1])
        return spelt


def _places() -> dict[str, str]:
    """Inner folders first. Each name has a character that JSON would have escaped."""
    cython = os.path.dirname(sys.modules["Cython"].__path__[0])
    places = {"site": cython, "prefix": sys.prefix, "home": settings.current().home}
    return {f"\0{name}\0": path for name, path in places.items()}


def _python() -> str:
    return f"python{sys.version_info[0]}.{sys.version_info[1]}"
