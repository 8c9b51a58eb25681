"""The folder of a release: gathering the parts, and sealing the whole with its checksums."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from merge_wheels import Stamp, Variant
from wheelweld import __version__, files
from wheelweld.building.distributions import (
    Distribution,
    distribution_files,
    installed_on,
    read_distribution,
)
from wheelweld.building.stamps import PYTHON
from wheelweld.config.targets import Target
from wheelweld.errors import UsageError, WheelweldError, combined
from wheelweld.releasing import record
from wheelweld.releasing.line_ends import read_line_ends
from wheelweld.releasing.verification import Stamps, commit_faults, read_stamps

CHECKSUMS = "SHA256SUMS"
MANIFEST = "manifest.json"

_FORMAT = 1


def gather(folder: Path, head: str | None) -> dict[Distribution, record.Entry]:
    """Each file in `folder` and in its subfolders, once. Every copy must come from `head`."""
    if not folder.is_dir():
        raise UsageError(f"'{folder}' is not a folder")
    copies: dict[str, list[Distribution]] = defaultdict(list)
    errors = []
    for part in (folder, *sorted(filter(Path.is_dir, folder.iterdir()))):
        for path in distribution_files(part):
            try:
                copy = read_distribution(path)
            except WheelweldError as error:
                errors.append(error)
            else:
                copies[path.name].append(copy)
    if errors:
        raise combined(errors)
    entries = record.entries_of(copy.path for same in copies.values() for copy in same)
    errors += commit_faults(((path, entry.commit) for path, entry in entries.items()), head)
    chosen = {}
    for name in sorted(copies):
        ranks = {copy: _rank(copy, entries[copy.path]) for copy in copies[name]}
        best = [copy for copy, rank in ranks.items() if rank == min(ranks.values())]
        if best[0].is_portable and len({entries[copy.path].sha256 for copy in best}) > 1:
            best = _without_crlf_twins(best)
        first, *others = best
        of_copies = [entries[copy.path] for copy in copies[name]]
        chosen[first] = entries[first.path].with_those_of(of_copies).with_purity_of(of_copies)
        fix = "build every part from one commit, with the same build requirements"
        errors += [
            WheelweldError(f"differs from {first.path}", file=other.path, fix=fix)
            for other in others
            if entries[other.path].sha256 != entries[first.path].sha256
        ]
    if errors:
        raise combined(errors)
    if not chosen:
        raise WheelweldError(f"{folder} holds no wheels or sdists", fix="build the parts into it")
    return chosen


def _rank(copy: Distribution, entry: record.Entry) -> str:
    """Where parts may rightly differ in a file of one name, the lowest is taken."""
    if copy.is_portable:  # Windows gives an sdist other line ends and modes
        is_beside_windows_wheel = any(copy.path.parent.glob("*-win_*.whl"))  # for an older record
        return "windows" if entry.made_on_windows or is_beside_windows_wheel else "linux"
    # Every Python's part builds an abi3 wheel, and the oldest headers are the safe ones.
    stamps = filter(None, read_stamps(copy.path).values())
    return min((stamp.built_with.get(PYTHON, "") for stamp in stamps), default="")


def _without_crlf_twins(copies: Sequence[Distribution]) -> list[Distribution]:
    """Less those that differ from another only in having CRLF for LF, as any checkout may."""
    ends = {copy: read_line_ends(copy.path) for copy in copies}
    plainest = min(ends.values(), key=lambda one: one.crlf_count)
    return [
        copy for copy, one in ends.items() if one == plainest or one.digests != plainest.digests
    ]


def is_output(file: Path) -> bool:
    """Whether a release put `file` where it is."""
    named = file.name in (CHECKSUMS, MANIFEST, record.RECORD)
    archive = file.name.endswith((".whl", ".tar.gz"))
    return (named or archive) and file.with_name(record.RECORD).exists()


def refuse_strays(output_dir: Path, strays: Iterable[Path]) -> None:
    """A file that is no part of the release would be uploaded with it."""
    if names := [path.name for path in strays]:
        raise WheelweldError(
            f"{output_dir} holds files that are no part of this release: {', '.join(names)}",
            fix="remove them, or choose another folder with -o",
        )


def other_versions(output_dir: Path, sdist: Distribution) -> list[Path]:
    """What earlier releases of the same package have left in `output_dir`."""
    present = map(read_distribution, distribution_files(output_dir))
    return [d.path for d in present if d.package == sdist.name and d.version != sdist.version]


def refuse_foreign_files(output_dir: Path) -> None:
    """Raise if the record or the manifest in `output_dir` is not ours to replace."""
    record.read(output_dir)
    if (output_dir / MANIFEST).exists() and not _is_ours(output_dir / MANIFEST):
        raise WheelweldError(
            f"is no release manifest of format {_FORMAT}, and would be replaced",
            file=output_dir / MANIFEST,
            fix="remove it, or choose another folder with -o",
        )


def unseal(output_dir: Path) -> None:
    """Remove the files that mark the folder as a verified release."""
    for name in (CHECKSUMS, MANIFEST):
        (output_dir / name).unlink(missing_ok=True)


def describe(
    found: Mapping[Distribution, record.Entry],
    stamps: Stamps,
    *,
    targets: Sequence[Target],
    uploaded: Collection[str],
    tags: Sequence[str],
    commit: str | None,
    snapshot: bool,
) -> dict[str, Any]:
    """The manifest. It holds no date and no path. `uploaded` names the packages to publish."""
    installed = {target: installed_on(target, found) for target in targets}
    return {
        "format": _FORMAT,
        "wheelweld": __version__,
        "snapshot": snapshot,
        "tags": list(tags),
        "commit": commit,
        "files": [
            {
                "file": distribution.path.name,
                "package": distribution.name,
                **({"part_of": distribution.part_of} if distribution.part_of else {}),
                "version": str(distribution.version),
                "size": distribution.path.stat().st_size,
                "sha256": entry.sha256,
                "upload": distribution.package in uploaded,
                "imports": {
                    target.label: entry.imports.get(target.label, [])
                    for target in targets
                    if distribution in installed[target]
                },
                **_describe_builds(distribution, stamps.get(distribution.path, {})),
            }
            for distribution, entry in sorted(found.items(), key=lambda item: item[0].path.name)
        ],
    }


def _describe_builds(
    distribution: Distribution, stamps: Mapping[Variant, Stamp | None]
) -> dict[str, Any]:
    """Under "majors" is each major's newest build. A wheel with builds for torch lists them all."""
    builds = {
        variant: {
            "toolkit": stamp.toolkit,
            "bindings": stamp.bindings,
            "bindings_floor": stamp.bindings_floor,
            **({"torch_floor": stamp.torch_floor} if stamp.torch_floor else {}),
            "built_with": dict(stamp.built_with),
        }
        for variant, stamp in sorted(stamps.items())
        if stamp
        and (not distribution.part_of or distribution.name.endswith(f"-{variant.of_major}"))
    }
    described = {"majors": {str(variant.major): build for variant, build in builds.items()}}
    if any(variant.torch for variant in builds):
        described["variants"] = {variant.label: build for variant, build in builds.items()}
    return described


def seal(output_dir: Path, manifest: dict[str, Any]) -> None:
    """SHA256SUMS comes last, so a folder that has it is whole."""
    files.write_text(output_dir / MANIFEST, json.dumps(manifest, indent=2) + "\n")
    lines = [f"{entry['sha256']}  {entry['file']}\n" for entry in manifest["files"]]
    files.write_text(output_dir / CHECKSUMS, "".join(lines))


def released_by_tag(folder: Path) -> list[str]:
    """The packages that are for upload, if `folder` holds the release of a tag."""
    if not ((folder / MANIFEST).is_file() and _is_ours(folder / MANIFEST)):
        return []
    manifest = json.loads((folder / MANIFEST).read_bytes())
    entries = manifest["files"] if manifest["tags"] else []
    return sorted({entry.get("part_of", entry["package"]) for entry in entries if entry["upload"]})


def _is_ours(manifest: Path) -> bool:
    try:
        content = json.loads(manifest.read_bytes())
    except ValueError:
        return False
    return isinstance(content, dict) and "wheelweld" in content and content.get("format") == _FORMAT
