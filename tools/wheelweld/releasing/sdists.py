"""What an sdist leaves out. A release builds from it, where `build` has the whole checkout."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from wheelweld.config.project import Package
from wheelweld.errors import WheelweldError
from wheelweld.sources.listing import COMPILED_SUFFIXES, is_built
from wheelweld.sources.snapshot import Snapshot

_MOST_NAMED = 3


def left_out(checkout: Snapshot, sdist: Snapshot) -> list[str]:
    """By path from the package. The files of tests, docs and examples are not missed."""
    folder = checkout.package.path
    names = {checkout.name_of(path) for path in checkout.paths} - sdist.files.keys()
    return sorted(name for name in names if is_built(folder, folder / name))


def sources_among(names: Sequence[str]) -> list[str]:
    return [name for name in names if PurePosixPath(name).suffix in COMPILED_SUFFIXES]


def blame(error: WheelweldError, package: Package, names: Sequence[str]) -> None:
    """If a failed build's output mentions one of the `names` that its sdist lacks, explain that."""
    paths = {*re.findall(r"[\w*?.+-]+(?:[/\\][\w*?.+-]+)*", error.cause.replace("**/", ""))}
    files = {re.split(r"[/\\]", path)[-1].rstrip(".") for path in paths}
    patterns = [file for file in files if re.search(r"\w", file)]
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
    return f"have the sdist hold it: with setuptools, put `include {names[0]}` in MANIFEST.in"
