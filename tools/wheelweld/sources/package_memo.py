"""What the cache remembers of one package's source, so that an unchanged one is not read again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wheelweld import __version__, memos
from wheelweld.buildhooks.store.inputs import FileState
from wheelweld.config.project import Package
from wheelweld.environments.cache import cache_folder, locked, mark_used


@dataclass
class PackageMemo:
    digests: dict[str, FileState] = field(default_factory=dict)  # by path from the package
    # What reading the sources gave, and the cache key of those sources.
    scanned: dict[str, Any] = field(default_factory=dict)
    scanned_key: str = ""
    # What its builds were seen to need beyond that, and the cache key of the build scripts.
    learned: list[str] = field(default_factory=list)
    learned_key: str = ""

    @classmethod
    def load(cls, package: Package) -> "PackageMemo":
        def decode(fields: dict[str, Any]) -> PackageMemo:
            fields["digests"] = {name: FileState(*s) for name, s in fields["digests"].items()}
            return cls(**fields)

        mark_used(_entry(package))
        return memos.load(_entry(package) / "memo.json", decode) or cls()

    def save(self, package: Package) -> None:
        with locked(_entry(package)):
            memos.save(_entry(package) / "memo.json", vars(self))


def _entry(package: Package) -> Path:
    return (
        cache_folder("packages")
        / f"{package.name}-{memos.cache_key(package.path, __version__)[:8]}"
    )
