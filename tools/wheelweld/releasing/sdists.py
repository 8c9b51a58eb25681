"""What an sdist leaves out. A release builds from it, where `build` has the whole checkout."""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path, PurePosixPath

from wheelweld.config.project import Package
from wheelweld.errors import WheelweldError
from wheelweld.sources.listing import COMPILED_SUFFIXES, is_built
from wheelweld.sources.snapshot import Snapshot

_MOST_NAMED = 3
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")
_MISSING_FOLDER = re.compile(r"`backend-path` entry '(.+?)'")


def left_out(checkout: Snapshot, sdist: Snapshot) -> list[str]:
    """By path from the package. The files of tests, docs and examples are not missed."""
    folder = checkout.package.path
    names = {checkout.name_of(path) for path in checkout.paths} - sdist.files.keys()
    return sorted(name for name in names if is_built(folder, folder / name))


def sources_among(names: Sequence[str]) -> list[str]:
    return [name for name in names if PurePosixPath(name).suffix in COMPILED_SUFFIXES]


def require_backend(package: Package, unpacked: Path) -> None:
    """No installer can build an sdist that lacks its in-tree build backend."""
    module = str(package.pyproject.get("build-system", {}).get("build-backend")).partition(":")[0]
    for folder, file in product(package.backend_path, _files_of(module)):
        name = PurePosixPath(folder, file).as_posix()
        if (package.path / name).is_file() and not (unpacked / name).is_file():
            cause = f"{lacking([name])}, which is its build backend"
            raise WheelweldError(cause, file=package.pyproject_file, fix=cure([name]))


def _files_of(module: str) -> list[str]:
    return [module.replace(".", "/") + end for end in (".py", "/__init__.py")]


def blame(error: WheelweldError, package: Package, names: Sequence[str]) -> None:
    """If a failed build's output mentions one of the `names` that its sdist lacks, explain that."""
    paths = {*re.findall(r"[\w*?.+-]+(?:[/\\][\w*?.+-]+)*", error.cause.replace("**/", ""))}
    files = {re.split(r"[/\\]", path)[-1].rstrip(".") for path in paths}
    patterns = [file for file in files if re.search(r"\w", file)]
    for module in _MISSING_MODULE.findall(error.cause):
        patterns += _files_of(module)
    patterns += (f"{folder}/*" for folder in _MISSING_FOLDER.findall(error.cause))
    missed = [name for name in names if any(map(PurePosixPath(name).match, patterns))]
    if missed := missed or _above(package, paths):
        error.cause += f"\n  {lacking(missed)}"
        error.fix = cure(missed)


def _above(package: Package, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that the checkout has outside the package's folder."""
    tails = {tail for path in paths for tail in re.findall(r"(?:\.\./)+\w.*", path)}
    return sorted(tail for tail in tails if (package.path / tail.rstrip(".")).exists())


def lacking(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"the sdist, which a release builds from, lacks {', '.join(names[:_MOST_NAMED])}{more}"


def cure(names: Sequence[str]) -> str:
    if names[0].startswith("../"):
        return (
            "an sdist holds only its own folder: set sdist = false in [tool.wheelweld] to release "
            "from the checkout; or move the file there, or link to it from there"
        )
    return (
        f"have the sdist hold it: with setuptools, put `include {names[0]}` in MANIFEST.in; "
        "or set sdist = false in [tool.wheelweld] to release from the checkout"
    )
