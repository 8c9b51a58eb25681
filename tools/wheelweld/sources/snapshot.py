"""A package's source at one moment, by content, and the copy of it that gets built."""

import hashlib
import os
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

from wheelweld.config.project import Package
from wheelweld.errors import WheelweldError
from wheelweld.files import remove_tree, sha256
from wheelweld.sources.git_state import GitState, git_state_for
from wheelweld.sources.listing import SOURCE_SUFFIXES, source_files
from wheelweld.sources.outside import outside_files
from wheelweld.sources.scripts import build_scripts

# The files that are likeliest to be edited are held, up to this many bytes of a package, so that
# the user can go on while a build waits its turn. Any other is checked as it is copied.
_HELD_IN_MEMORY = 8 * 2**20


@dataclass(frozen=True)
class SourceFile:
    sha256: str
    mode: int
    content: bytes | None

    @classmethod
    def read(cls, path: Path, room: int) -> "SourceFile":
        status = path.stat()
        mode = 0o755 if os.name != "nt" and status.st_mode & 0o100 else 0o644
        if status.st_size > room:
            return cls(sha256(path), mode, None)
        content = path.read_bytes()
        return cls(hashlib.sha256(content).hexdigest(), mode, content)

    def write(self, original: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if self.content is not None:
            target.write_bytes(self.content)
        elif sha256(shutil.copyfile(original, target)) != self.sha256:
            raise WheelweldError("it changed during the build", fix="build again", file=original)
        target.chmod(self.mode)


@dataclass(frozen=True)
class Snapshot:
    package: Package
    root: Path  # the folder that the copy stands for: the package's, or one above it
    files: dict[Path, SourceFile]
    scripts: list[Path]
    git_state: GitState | None

    def by_name(self) -> dict[str, str]:
        """The digests by path from the package, which is the same in every checkout."""
        names = (os.path.relpath(path, self.package.path) for path in self.files)
        return {
            name.replace(os.sep, "/"): f"{file.sha256} {file.mode:o}"
            for name, file in zip(names, self.files.values(), strict=True)
        }

    def script_digests(self) -> list[str]:
        """Of the Python build scripts, which could patch Cython in ways that its options hide."""
        return [self.files[path].sha256 for path in self.scripts if path.suffix == ".py"]

    def git_facts(self) -> list[object]:
        return self.git_state.facts() if self.git_state else []

    def modified_files(self) -> list[str]:
        return sorted(self.git_state.modified) if self.git_state else []

    def package_in(self, copy: Path) -> Path:
        return copy / self.package.path.relative_to(self.root)

    def files_in(self, copy: Path) -> dict[str, Path]:
        """Each file, by its path in `copy`."""
        root = len(str(self.root).rstrip(os.sep))
        return {f"{copy}{str(path)[root:]}": path for path in self.files}

    def copy_to(self, folder: Path) -> Path:
        """Replace `folder` with the snapshot alone, and return the package's place in it."""
        remove_tree(folder)
        package_copy = self.package_in(folder)
        package_copy.mkdir(parents=True)
        # One date for all, so that no script can tell which file was saved last.
        now = time.time_ns() - 10**9
        for path, file in self.files.items():
            file.write(path, target := folder / path.relative_to(self.root))
            os.utime(target, ns=(now, now))
        if self.git_state:
            self.git_state.recreate_in(folder / self.git_state.root.relative_to(self.root))
        return package_copy


def take_snapshot(package: Package, *, without: Path | None = None) -> Snapshot:
    """`without` is the output folder, whose wheels are no source even if it is in the package."""
    own = source_files(package.path)
    files = own + outside_files(package, own)
    files = [file for file in files if not (file.parent == without and file.suffix == ".whl")]
    scripts = build_scripts(package, files)
    git_state = git_state_for(package, scripts)
    tops = [package.path, *{file.parent for file in files}]
    root = Path(os.path.commonpath([*tops, git_state.root] if git_state else tops))
    return Snapshot(package, root, _read_all(files), scripts, git_state)


def snapshot_of_sdist(package: Package, unpacked: Path) -> Snapshot:
    """Every file of an sdist is source, and it reaches for nothing outside itself."""
    package = replace(package, path=unpacked)
    paths = sorted(filter(Path.is_file, unpacked.rglob("*")))
    return Snapshot(package, unpacked, _read_all(paths), build_scripts(package, paths), None)


def _read_all(paths: list[Path]) -> dict[Path, SourceFile]:
    files, room = {}, _HELD_IN_MEMORY
    for path in sorted(
        paths, key=lambda path: path.suffix not in {*SOURCE_SUFFIXES, ".py", ".toml"}
    ):
        files[path] = SourceFile.read(path, room)
        room -= len(files[path].content or b"")
    return {path: files[path] for path in paths}
