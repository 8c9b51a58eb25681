"""Moving built wheels into the output folder, so that they are the ones that pip takes from it."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging import tags
from packaging.utils import (
    BuildTag,
    canonicalize_name,
    parse_sdist_filename,
    parse_wheel_filename,
)
from packaging.version import Version

from wheelweld.buildhooks.old_output import DELIVERY_RECORD
from wheelweld.config.platforms import host_platform
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.environments.pythons import Python
from wheelweld.files import move_into, write_text
from wheelweld.git import make_ignored_folder

_TAIL = 2**16  # a zip ends in its directory, which has each member's CRC


def deliver(
    wheels: Sequence[Path], output_dir: Path, pythons: Sequence[Python], progress: Progress
) -> list[Path]:
    """Move `wheels` there, and remove those of earlier builds that pip would prefer to them.

    A record in the folder says which files are wheelweld's. No other file is ever removed.
    """
    make_ignored_folder(output_dir)
    delivered = [move_into(wheel, output_dir) for wheel in wheels]
    record_file = output_dir / DELIVERY_RECORD
    before = _read_record(record_file)
    others = sorted(set(output_dir.iterdir()) - set(delivered))
    for wheel in delivered:
        for rival in _rivals(wheel, others, pythons):
            others.remove(rival)
            if before.get(rival.name) == _fingerprint(rival):
                rival.unlink(missing_ok=True)
                progress.note(f"removed {rival.name}, which pip would take over {wheel.name}")
            else:
                progress.note(
                    f"warning: pip would take {rival} over {wheel.name}; "
                    "it is left there, as it is not known to be from an earlier build"
                )
    fresh = {wheel.name: _fingerprint(wheel) for wheel in delivered}
    current = _read_record(record_file)  # again, as another build may be delivering too
    record = {name: value for name, value in current.items() if (output_dir / name).exists()}
    if (record := record | fresh) != current:
        write_text(record_file, "".join(f"{record[name]} {name}\n" for name in sorted(record)))
    return delivered


def _read_record(file: Path) -> dict[str, str]:
    try:
        lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return {}
    rows = (re.fullmatch(r"(\w+) ([\w.+!-]+)", line) for line in lines)
    return {row[2]: row[1] for row in rows if row}


def _fingerprint(file: Path) -> str:
    """Tells a delivered wheel from another file that has since taken its name."""
    with suppress(OSError), file.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL))
        return hashlib.sha256(stream.read()).hexdigest()[:32]
    return ""


def _rivals(wheel: Path, others: Sequence[Path], pythons: Sequence[Python]) -> list[Path]:
    """Those that pip may choose in its place on this machine, under one of `pythons`."""
    name, version, build, own_tags = parse_wheel_filename(wheel.name)
    namesakes = list(_distributions_of(name, others))
    if not namesakes:
        return []
    rivals, platforms = set(), list(tags.platform_tags())
    for python in pythons:
        best_first = Target(host_platform(), python.version).tags_for(platforms)
        ranks = {tag: rank for rank, tag in enumerate(best_first)}
        own_rank = min((ranks[tag] for tag in own_tags if tag in ranks), default=None)
        if own_rank is None:
            continue
        for path, other_version, other_build, other_tags in namesakes:
            rank = min((ranks[tag] for tag in other_tags if tag in ranks), default=None)
            if other_tags and rank is None:  # a wheel for another Python or platform
                continue
            if other_version != version:
                # Without --pre, any final release is preferred to a pre-release.
                is_the_only_final = version.is_prerelease and not other_version.is_prerelease
                wins = other_version > version or is_the_only_final
            else:
                # Installers differ in whether the build tag or the other tags count first.
                wins = rank is not None and (
                    other_build > build or (rank, build) <= (own_rank, other_build)
                )
            if wins:
                rivals.add(path)
    return sorted(rivals)


def _distributions_of(
    name: str, files: Sequence[Path]
) -> Iterator[tuple[Path, Version, BuildTag, frozenset[tags.Tag]]]:
    """An sdist has no tags."""
    for file in files:
        if not canonicalize_name(file.name).startswith(name):
            continue
        with suppress(ValueError):  # not the name of a wheel or an sdist
            if file.suffix == ".whl":
                project, version, build, wheel_tags = parse_wheel_filename(file.name)
            else:
                (project, version), build, wheel_tags = (
                    parse_sdist_filename(file.name),
                    (),
                    frozenset(),
                )
            if project == name:
                yield file, version, build, wheel_tags
