"""Keeping the merger's verdicts on a package's members, so that an edit inflates only its own."""

from pathlib import Path

from merge_wheels._read.verified import Verified
from wheelweld import __version__
from wheelweld.building.cache.receipt import digest_of
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.environments.cache import cache_folder, locked
from wheelweld.files import write_text


def recall_verified(spec: BuildSpec, options: Options) -> Verified:
    file = _file(spec, options)
    is_kept = file.exists() and not (options.for_release or options.refresh)
    return Verified(file.read_text(encoding="utf-8", errors="replace") if is_kept else "")


def keep_verified(spec: BuildSpec, options: Options, verified: Verified) -> None:
    if verified.has_grown and not options.for_release:
        with locked((file := _file(spec, options)).parent):
            write_text(file, verified.encode())


def _file(spec: BuildSpec, options: Options) -> Path:
    kind = digest_of(__version__, spec.python, options.dev, sorted(options.cuda))[:8]
    return cache_folder("verified") / f"{spec.package.name}-{kind}" / "members.json"
