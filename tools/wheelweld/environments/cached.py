"""A virtual environment in the cache, reused for as long as it is what a fresh one would be."""

import fnmatch
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from wheelweld import memos
from wheelweld.environments.checksums import Checksums, confirm, scan
from wheelweld.environments.pythons import Python
from wheelweld.environments.uv import resolver_settings
from wheelweld.environments.virtual import Environment

_UV_LOCK = ".lock"


@dataclass
class _Record:
    key: dict[str, str] = field(default_factory=dict)
    identity: str = ""
    filled_from: dict[str, Any] = field(default_factory=dict)
    checksums: Checksums = field(default_factory=Checksums)

    @classmethod
    def decode(cls, saved: Any) -> "_Record":
        return cls(**saved | {"checksums": Checksums(**saved["checksums"])})

    def encode(self) -> dict[str, Any]:
        return vars(self) | {"checksums": self.checksums._asdict()}


class CachedEnvironment:
    """One use of the environment at `path`, by a caller who holds the lock of its cache entry.

    `key` is whatever else calls for a new environment when it changes. The name of each part
    completes the sentence "... changed". `ignore` is a glob of paths in it that may change.

        if cached.why_stale():
            with cached.changing(anew=True):
                cached.environment.install(...)
                cached.filled_from["requirements"] = ...
    """

    def __init__(
        self, path: Path, python: Python, key: Mapping[str, object], *, ignore: str = ""
    ) -> None:
        self.environment = Environment(path)
        self._python = python
        self._key = key
        self._ignore = ignore
        # Beside the environment, and there only while that is whole.
        self._record_file = path.with_name(f"{path.name}.json")

    @property
    def filled_from(self) -> dict[str, Any]:
        """The caller's notes, as JSON values. They are saved by `changing` and by `save`."""
        return self._record.filled_from

    @property
    def identity(self) -> str:
        """Differs after each change. It is empty if there is no whole environment."""
        return self._record.identity

    def why_stale(self) -> str | None:
        """Why it must be made anew. This looks at every file in it."""
        record = self._record
        if not record.identity or not self.environment.exists():
            return "the environment is gone"
        for name, digest in self._full_key().items():
            if record.key.get(name) != digest:
                return f"{name} changed"
        checksums = confirm(self.environment.path, record.checksums, may_change=self._may_change)
        if checksums is None:
            return "files in the environment changed"
        if checksums != record.checksums:
            record.checksums = checksums
            self.save()
        return None

    @contextmanager
    def changing(self, *, anew: bool = False) -> Iterator[Environment]:
        """Make every change in this block. With `anew`, it starts with an empty environment.

        If the block fails or the process is killed, the environment counts as gone.
        """
        record = self._record
        record.identity = ""
        self._record_file.unlink(missing_ok=True)
        if anew:
            record.key, record.filled_from, record.checksums = self._full_key(), {}, Checksums()
            Environment.create(self.environment.path, self._python)
        yield self.environment
        record.checksums = scan(self.environment.path, record.checksums)
        record.identity = os.urandom(16).hex()
        self.save()

    def save(self) -> None:
        """Save a change to `filled_from` that came with no change to the environment."""
        if self._record.identity:
            memos.save(self._record_file, self._record.encode())

    @cached_property
    def _record(self) -> _Record:
        return memos.load(self._record_file, _Record.decode) or _Record()

    def _full_key(self) -> dict[str, str]:
        parts = {
            "Python": [self._python.build, self._python.base],
            "the cache's folder": self.environment.path,  # its scripts hold the path
            # uv would keep what is installed, though another index has other files of that version.
            "the index or constraints": resolver_settings(),
            **self._key,
        }
        return {name: memos.cache_key(value) for name, value in parts.items()}

    def _may_change(self, name: str) -> bool:
        return name == _UV_LOCK or fnmatch.fnmatch(name, self._ignore)
