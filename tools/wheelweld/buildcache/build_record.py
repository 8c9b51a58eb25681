"""What a cached wheel was built from, and why it is out of date."""

import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wheelweld import __version__, memos
from wheelweld.buildcache.observed_inputs import ObservedInputs, OutsideCheck
from wheelweld.buildhooks.journal import Invocation
from wheelweld.buildhooks.store.inputs import file_digest
from wheelweld.building.builder import BuildRequest, ToolsUsed
from wheelweld.building.builders.local.attempts import Attempt
from wheelweld.building.builders.local.context import BuildContext
from wheelweld.building.builders.local.variables import final_compile_flags, inherited_variables
from wheelweld.building.hook_setup import hooks_digest
from wheelweld.environments.uv import resolver_settings
from wheelweld.memos import cache_key

# A build's cache key, in parts, so that a miss can be explained. For each kind of input, in the
# order in which it explains a miss, it has a digest under the name that a message gives that input.
BuildKey = dict[str, dict[str, str]]


def command_key() -> BuildKey:
    """The part of the key that is the same for all builds of one command."""
    return {
        "variables": {f"${name}": cache_key(text) for name, text in inherited_variables().items()},
        "settings": {
            "wheelweld": cache_key(__version__, hooks_digest()),
            "the index or constraints": cache_key(resolver_settings()),
        },
    }


def build_key(context: BuildContext, of_command: BuildKey) -> BuildKey:
    """All that is known before the build environment is filled."""
    request, toolchain = context.request, context.toolchain
    tools = {
        "Python": (toolchain.python.build, toolchain.python.base),
        "the compiler": toolchain.compiler,
        "the toolkit": request.toolkit,
        "the architectures or nvcc's compiler": (request.kernels, toolchain.nvcc_host),
        "the package's settings": request.spec.settings,
        "the compiler's flags": final_compile_flags(request, toolchain, context.build_dir),
        "uv.lock or [tool.uv]": request.resolver.fingerprint,
    }
    return {
        "files": request.snapshot.digests,
        **of_command,
        "tools": {name: cache_key(value) for name, value in tools.items()},
    }


def requirements_key(
    request: BuildRequest, installed: Collection[str], archives: Iterable[str | Path]
) -> BuildKey:
    """The rest of the key: the build requirements that can change under one name and version."""
    return {
        "siblings": sibling_digests(request, installed),
        "archives": {str(path): file_digest(str(path)) for path in archives},
    }


def sibling_digests(request: BuildRequest, installed: Collection[str]) -> dict[str, str]:
    """Of the present wheel of each sibling that is `installed`."""
    siblings = request.siblings.items()
    return {name: _content_digest(wheel) for name, wheel in siblings if name in installed}


@dataclass(frozen=True)
class BuildRecord:
    key: BuildKey
    observed: ObservedInputs
    attempt: Attempt  # the one that made the artifact
    built_with: dict[str, str]
    tools_used: ToolsUsed
    compiles: list[Invocation]
    artifact: str
    digest: str

    @classmethod
    def load(cls, file: Path) -> "BuildRecord | None":
        def decode(fields: dict[str, Any]) -> BuildRecord:
            fields["key"] = defaultdict(dict, fields["key"])  # another wheelweld's has other parts
            fields["observed"] = ObservedInputs.decode(fields["observed"])
            attempt: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in fields["attempt"].items()
            }
            fields["attempt"] = Attempt(**attempt)
            fields["tools_used"] = ToolsUsed(*fields["tools_used"])
            fields["compiles"] = [Invocation(*call) for call in fields["compiles"]]
            return cls(**fields)

        return memos.load(file, decode)

    def save(self, file: Path) -> None:
        memos.save(
            file, vars(self) | {"observed": vars(self.observed), "attempt": vars(self.attempt)}
        )

    def with_requirements(self, key: BuildKey, request: BuildRequest) -> BuildKey:
        """`key` with the present state of the requirements that this build had."""
        return key | requirements_key(request, self.built_with, self.key["archives"])

    def why_stale(self, key: BuildKey, request: BuildRequest, check: OutsideCheck) -> str | None:
        """One line, or `None` if the artifact is still what a build would give."""
        changes = [
            f"{name} {_what_happened(self.key[kind], now, name)}"
            for kind, now in key.items()
            if now != self.key[kind]
            for name in sorted(now.keys() | self.key[kind].keys())
            if now.get(name) != self.key[kind].get(name)
        ]
        if changes := list(dict.fromkeys(changes)):
            more = f" and {len(changes) - 2} more" if len(changes) > 2 else ""
            return ", ".join(changes[:2]) + more
        hidden = [*self.attempt.hidden, *request.hidden]
        changed = self.observed.why_changed(request.snapshot, hidden, check)
        return changed or ("the cached wheel is damaged" if self.is_damaged() else None)

    def edited_files(self, key: BuildKey) -> list[str] | None:
        """The source files with other contents. None if anything else in the key has changed."""
        before, now = self.key["files"], key["files"]
        others = key.keys() - {"files"}
        if before.keys() != now.keys() or any(self.key[kind] != key[kind] for kind in others):
            return None
        edited = [name for name in now if now[name] != before[name]]
        same_modes = all(
            now[name].partition(" ")[2] == before[name].partition(" ")[2] for name in edited
        )
        return edited if same_modes else None

    def has_outside_inputs_of(self, other: "BuildRecord") -> bool:
        """Whether it is known to have used nothing else beyond the checkout."""
        return not self.observed.why_uncacheable and self.observed.outside == other.observed.outside

    def is_damaged(self) -> bool:
        return file_digest(self.artifact) != self.digest


def _what_happened(before: dict[str, str], now: dict[str, str], name: str) -> str:
    if name not in before:
        return "added"
    return "changed" if name in now else "removed"


def _content_digest(wheel: Path | None) -> str:
    """The same for two builds of the same files, whatever their dates in the archive."""
    if wheel is None:
        return ""
    with zipfile.ZipFile(wheel) as archive:
        records = [name for name in archive.namelist() if name.endswith(".dist-info/RECORD")]
        return cache_key([sorted(archive.read(name).splitlines()) for name in records])
