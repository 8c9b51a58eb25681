"""What a uv.lock has chosen. The file is never changed."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from wheelweld.config.text import read_text
from wheelweld.environments.uv import run_uv
from wheelweld.errors import WheelweldError

PIN = re.compile(r"^([\w.-]+)==([^\s;]+).*", re.MULTILINE)
_GIT_REFERENCES = ("branch", "tag", "rev")


class UvLock:
    """`is_selected` says which of some conflicting extras or groups is wanted."""

    def __init__(self, file: Path, package: str, is_selected: Callable[[str], bool]) -> None:
        self._file, self._package, self._is_selected = file, package, is_selected

    @cached_property
    def pins(self) -> list[re.Match[str]]:
        """A line `NAME==VERSION ; MARKER` for each release that comes from an index."""
        exported = run_uv(
            *("export", "--frozen", "--no-config", f"--project={self._file.parent}"),
            *("--no-hashes", "--no-annotate", "--all-extras", "--all-groups"),
            *self._selection(),
            purpose=f"read {self._file}",
        )
        return list(PIN.finditer(exported))

    def with_commit(self, name: str, source: Mapping[str, Any]) -> Mapping[str, Any]:
        """A git `source` at its locked commit, unless it has been changed since."""
        asked = {key: source[key] for key in _GIT_REFERENCES if key in source}
        for entry in self._document.get("package", []):
            if entry.get("name") == name and (locked := entry.get("source", {}).get("git")):
                url = urlsplit(locked)
                then = {key: value for key, value in parse_qsl(url.query) if key in _GIT_REFERENCES}
                if then == asked and repository_of(locked) == repository_of(source["git"]):
                    rest = {key: value for key, value in source.items() if key not in asked}
                    return rest | {"rev": url.fragment}
        return source

    def _selection(self) -> Iterator[str]:
        """All of the lock, less all but one of each set of conflicts."""
        conflicts = self._document.get("conflicts", [])
        members_conflict = any(item.keys() == {"package"} for items in conflicts for item in items)
        yield f"--package={self._package}" if members_conflict else "--all-packages"
        for items in conflicts:
            named = [(kind, item[kind]) for item in items for kind in item.keys() - {"package"}]
            kept = next((one for one in named if self._is_selected(one[1])), None)
            if named.count(kept or ("", "")) > 1:  # of two members, which no option tells apart
                kept = None
            yield from (f"--no-{kind}={name}" for kind, name in named if (kind, name) != kept)

    @cached_property
    def _document(self) -> Mapping[str, Any]:
        try:
            return tomllib.loads(read_text(self._file))
        except tomllib.TOMLDecodeError as error:
            fix = "restore it, or remove it and run `uv lock`"
            raise WheelweldError(f"not valid TOML: {error}", file=self._file, fix=fix) from error


def repository_of(url: str) -> tuple[str | None, str]:
    parts = urlsplit(url.removeprefix("git+"))
    return parts.hostname, parts.path.rstrip("/").removesuffix(".git")
