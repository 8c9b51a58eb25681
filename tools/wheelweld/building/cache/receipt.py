"""What a slot's wheel was built from, and why it is no longer good."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from wheelweld.building.steps.dependencies import Dependencies, file_digest
from wheelweld.building.toolchain import Toolchain
from wheelweld.files import write_text

# Each kind of input, in the order in which it explains a build, with a digest for each name.
Inputs = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Receipt:
    inputs: Inputs
    outside: Dependencies  # system headers, libraries and whatever else the build read
    unseen: list[str]  # each completes "the last build ...", and forbids the wheel's reuse
    toolchain: Toolchain
    artifact: str
    digest: str

    @classmethod
    def read(cls, path: Path) -> "Receipt | None":
        try:
            fields = json.loads(path.read_bytes())
            return cls(
                fields["inputs"],
                Dependencies(*fields["outside"]),
                fields.get("unseen", ["was not traced"]),
                Toolchain(*fields.get("toolchain", ([], {}))),
                fields["artifact"],
                fields["digest"],
            )
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(vars(self)))

    def why_stale(self, inputs: Inputs) -> str | None:
        """One line, or `None` if the artifact is still what a build would give."""
        changes = [
            f"{name} {_what_happened(self.inputs.get(kind, {}), now, name)}"
            for kind, now in inputs.items()
            for name in sorted(now.keys() | self.inputs.get(kind, {}).keys())
            if now.get(name) != self.inputs.get(kind, {}).get(name)
        ]
        if changes := list(dict.fromkeys(changes)):
            more = f" and {len(changes) - 2} more" if len(changes) > 2 else ""
            return ", ".join(changes[:2]) + more
        return self.why_spoilt()

    def edited_files(self, inputs: Inputs, ignored: Collection[str]) -> list[str]:
        """The source files with other contents, if no other input has changed but `ignored`."""
        before, now = self.inputs.get("files", {}), inputs["files"]
        others = inputs.keys() - {"files", *ignored}
        if before.keys() != now.keys() or any(self.inputs.get(k) != inputs[k] for k in others):
            return []
        edited = [name for name in now if now[name] != before[name]]
        same_modes = all(now[name].split()[1] == before[name].split()[1] for name in edited)
        return edited if same_modes else []

    def why_spoilt(self) -> str | None:
        """What stands against the artifact, whatever the inputs are now."""
        if self.unseen:
            return f"the last build {self.unseen[0]}"
        if changed := self.outside.first_change():
            return f"{changed} changed"
        return None if file_digest(self.artifact) == self.digest else "the kept wheel is damaged"


def digest_of(*values: object) -> str:
    """Also keeps the values of variables, which may be secrets, out of the cache."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:32]


def _what_happened(before: dict[str, str], now: dict[str, str], name: str) -> str:
    return "added" if name not in before else "removed" if name not in now else "changed"
