"""The record beside released files: the commit that each came from, and where it was imported.

An sdist or a plain wheel cannot say either of itself, so the join takes no file without one.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from wheelweld import files
from wheelweld.errors import WheelweldError, combined

RECORD = "wheelweld-record.json"

_FORMAT = 1
_REBUILD = "build that part again with `wheelweld release`, into an empty folder"

# The versions of cuda-bindings that a wheel imported beside, by the label of the target.
Imports = Mapping[str, list[str]]
NO_BINDINGS = "none"  # in place of a version, where none were installed


@dataclass(frozen=True)
class Entry:
    sha256: str
    commit: str | None
    imports: Imports = field(default_factory=dict)
    made_on_windows: bool = False
    # Of a pure wheel: the labels of the targets whose own build came out pure.
    pure_on: frozenset[str] = frozenset()
    may_compile: bool = False  # for another target, so that it stands for those alone

    def with_imports(self, more: Imports) -> "Entry":
        imports = {
            label: sorted({*self.imports.get(label, []), *more.get(label, [])}, key=_age)
            for label in sorted({*self.imports, *more})
        }
        return replace(self, imports=imports)

    def with_those_of(self, others: Iterable["Entry"]) -> "Entry":
        """An import counts for every copy of the same bytes, and for no other build."""
        entry = self
        for other in others:
            if (other.sha256, other.commit) == (self.sha256, self.commit):
                entry = entry.with_imports(other.imports).with_purity_of([other])
        return entry

    def with_purity_of(self, copies: Collection["Entry"]) -> "Entry":
        """What each part saw counts, even if its copy of the pure wheel gives way to another."""
        return replace(
            self,
            pure_on=self.pure_on.union(*(copy.pure_on for copy in copies)),
            may_compile=self.may_compile or any(copy.may_compile for copy in copies),
        )


def read(folder: Path) -> dict[str, Entry]:
    """The entries of `folder` by file name; none, if it has no record."""
    path = folder / RECORD
    if not path.exists():
        return {}
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != _FORMAT:
            raise WheelweldError(
                f"has format {content['format']}, and this wheelweld reads format {_FORMAT}",
                file=path,
                fix="use one version of wheelweld for every part and for the join",
            )
        return {name: _parsed(entry) for name, entry in content["files"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise WheelweldError(f"is damaged: {error!r}", file=path, fix=_REBUILD) from error


def entries_of(paths: Iterable[Path]) -> dict[Path, Entry]:
    """What the record beside each file says of it. It must be of these very bytes."""
    entries, errors = {}, []
    for path in paths:
        entry = read(path.parent).get(path.name)
        if entry is None:
            cause = f"is in no {RECORD} beside it, so its commit is not known"
            fix = f"keep that file with each part, or {_REBUILD}"
            errors.append(WheelweldError(cause, file=path, fix=fix))
        elif entry.sha256 != files.sha256(path):
            cause = "has changed since its part was built"
            errors.append(WheelweldError(cause, file=path, fix=_REBUILD))
        else:
            entries[path] = entry
    if errors:
        raise combined(errors)
    return entries


def write(folder: Path, entries: Mapping[str, Entry]) -> None:
    """Record `entries`, and keep what is known of other parts in the same folder."""
    known = {name: entry for name, entry in read(folder).items() if (folder / name).exists()}
    known |= {name: entry.with_those_of(known.values()) for name, entry in entries.items()}
    content = {"format": _FORMAT, "files": {name: _written(known[name]) for name in sorted(known)}}
    files.write_text(folder / RECORD, json.dumps(content, indent=2) + "\n")


def _age(bindings: str) -> Version:
    return Version("0" if bindings == NO_BINDINGS else bindings)


def _written(entry: Entry) -> dict[str, Any]:
    written = {"sha256": entry.sha256, "commit": entry.commit, "imports": entry.imports}
    optional = {
        "made_on_windows": entry.made_on_windows,
        "pure_on": sorted(entry.pure_on),
        "may_compile": entry.may_compile,
    }
    return written | {key: value for key, value in optional.items() if value}


def _parsed(written: Mapping[str, Any]) -> Entry:
    entry = Entry(
        written["sha256"],
        written["commit"],
        made_on_windows=written.get("made_on_windows", False),
        pure_on=frozenset(written.get("pure_on", [])),
        may_compile=written.get("may_compile", False),
    )
    return entry.with_imports(written.get("imports", {}))
