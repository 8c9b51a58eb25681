"""Which files of a package are its source, as opposed to what earlier builds left there."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from wheelweld.git import NoRepositoryError, git, git_root

COMPILED_SUFFIXES = {".pyx", ".c", ".cc", ".cpp", ".cxx", ".cu", ".rs", ".f90"}
SOURCE_SUFFIXES = {*COMPILED_SUFFIXES, ".pxd", ".pxi", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl"}

_NEVER_SOURCE = re.compile(
    r"\.(git|hg|svn|nox|tox|eggs|pixi|\w+_cache)|__pycache__|.*\.egg-info|.*\.py[co]|"
    r".*\.(cpython-[\w-]+|abi3t?)\.so|.*\.cp\d+t?-\w+\.pyd|\..*\.sw[a-p]|.*~|\.#.*"
)
_NOT_BUILT = {"tests", "test", "testing", "docs", "doc", "examples", "benchmarks"}
_OUTPUT_FOLDERS = ("build", "_skbuild", "dist", "wheelhouse", "test-results")
_FOLDER_MARKERS = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG")
_CYTHON_OUTPUTS = (".c", ".cpp", ".cxx", ".cc", ".h", ".html")


def source_files(folder: Path, *, use_git: bool = True) -> list[Path]:
    """The files under `folder` that git does not ignore. Links are followed, not resolved."""
    return sorted(_source_files(folder, use_git, (folder.resolve(),)))


def source_folders(folder: Path) -> Iterator[Path]:
    """Those in which a new file could be source, empty ones too."""
    ignored = {
        folder / name for name in _git_listing(folder, "--others", "--ignored", "--directory")
    }
    for parent, names, _ in os.walk(folder):
        yield (here := Path(parent))
        inside = here.relative_to(folder)
        names[:] = [
            name
            for name in names
            if here / name not in ignored
            and not _is_leftover(folder, f"{(inside / name).as_posix()}/")
        ]


def is_built(package: Path, file: Path) -> bool:
    """False for the tests, docs and examples of the package in that folder."""
    return os.path.relpath(file, package).split(os.sep)[0] not in _NOT_BUILT


def ignored_files(folder: Path) -> list[Path]:
    """What git ignores under `folder`, other than what builds and editors leave behind."""
    names = _git_listing(folder, "--others", "--ignored", "--directory")
    return [folder / name for name in names if not _is_leftover(folder, name)]


def _source_files(folder: Path, use_git: bool, visiting: tuple[Path, ...]) -> Iterator[Path]:
    tracked, others = _known_to_git(folder) if use_git else (set(), set())
    if not tracked and not others:
        others = set(_walk(folder, folder))
    for name in tracked | {name for name in others if not _is_leftover(folder, name)}:
        path = folder / name
        if path.is_dir():  # a link or a submodule
            if (real := path.resolve()) not in visiting and real not in folder.resolve().parents:
                found = _source_files(real, use_git, (*visiting, real))
                yield from (path / file.relative_to(real) for file in found)
        elif path.is_file():
            yield path


def _known_to_git(folder: Path) -> tuple[set[str], set[str]]:
    """The tracked files and the untracked ones that are not ignored."""
    entries = _git_listing(folder, "-t", "--cached", "--others")
    others = {entry[2:].rstrip("/") for entry in entries if entry[0] == "?"}
    return {entry[2:] for entry in entries if entry[0] != "?"}, others


def _git_listing(folder: Path, *options: str) -> list[str]:
    if git_root(folder) is None:
        return []
    try:
        return git(folder, "ls-files", "-z", "--exclude-standard", *options).split("\0")[:-1]
    except NoRepositoryError:  # as in a copy of a submodule, which is then a plain folder
        return []


def _walk(top: Path, folder: Path) -> Iterator[str]:
    for entry in os.scandir(folder):
        name = Path(entry.path).relative_to(top).as_posix()
        if not entry.is_dir(follow_symlinks=False):
            yield name
        elif not _is_leftover(top, f"{name}/"):
            yield from _walk(top, Path(entry.path))


def _is_leftover(top: Path, name: str) -> bool:
    *folders, _ = parts = name.split("/")
    if any(map(_NEVER_SOURCE.fullmatch, parts)):
        return True
    # An sdist may ship Cython's output so that it builds without Cython.
    if _was_written_by_cython(top / name) and not (top / "PKG-INFO").exists():
        return True
    if folders and folders[0] in _OUTPUT_FOLDERS and _is_project(top):
        return True
    return any(
        os.path.exists(os.path.join(top, *folders[: depth + 1], marker))
        for depth in range(len(folders))
        for marker in _FOLDER_MARKERS
    )


def _is_project(folder: Path) -> bool:
    return (folder / "pyproject.toml").exists() or (folder / "setup.py").exists()


def _was_written_by_cython(path: Path) -> bool:
    if path.suffix not in _CYTHON_OUTPUTS or not path.is_file():
        return False
    stems = {path.stem, path.stem.removesuffix("_api")}
    if not any(path.with_name(s + suffix).exists() for s in stems for suffix in (".pyx", ".py")):
        return False
    with path.open("rb") as stream:
        return b"Generated by Cython" in stream.read(200)
