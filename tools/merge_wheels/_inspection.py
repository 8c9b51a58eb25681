"""Questions about one finished wheel, merged or not."""

import re
from pathlib import Path

from merge_wheels._errors import MergeError
from merge_wheels._formats.documents import (
    MANIFEST_FILE,
    STAMP_FILE,
    Manifest,
    Stamp,
    decode_document,
    manifest_from_json,
    stamp_from_json,
)
from merge_wheels._formats.names import list_variants
from merge_wheels._formats.variant import Variant
from merge_wheels._read.archive import Archive
from merge_wheels._read.modules import BINARY_SUFFIX, dotted_name, init_symbols, module_stem
from merge_wheels._read.verification import scan
from merge_wheels._read.wheel import read_info_file

_SITE_SCHEME = re.compile(r"[^/]+\.data/(pure|plat)lib/")


def read_stamp(wheel: Path) -> Stamp | None:
    """The stamp of an unmerged wheel, if it has one."""
    found = read_info_file(Path(wheel), STAMP_FILE)
    return decode_document(*found, stamp_from_json) if found else None


def read_manifest(wheel: Path) -> Manifest | None:
    """The manifest of a merged wheel, and None for any other wheel."""
    found = read_info_file(Path(wheel), MANIFEST_FILE)
    return decode_document(*found, manifest_from_json) if found else None


def files_under(wheel: Path, major: Variant | int) -> dict[str, str]:
    """Each file of one build's own wheel, by its name there, and the member that now holds it.

    A wheel that is not merged gives every member under its own name.
    """
    manifest = read_manifest(wheel)
    with Archive(Path(wheel)) as archive:
        names = [member.name for member in archive.members() if not member.name.endswith("/")]
    if manifest is None:
        return {name: name for name in names}
    variant = major if isinstance(major, Variant) else Variant(major)
    if variant not in manifest.variants:
        raise MergeError(
            f"{wheel}: has builds for {list_variants(manifest.variants)}, not {variant}"
        )
    unshared = set(manifest.added).union(*(files.values() for files in manifest.files.values()))
    shared = {name: name for name in names if name not in unshared}
    return dict(sorted({**shared, **manifest.files[variant.major]}.items()))


def modules_under(wheel: Path, variant: Variant) -> list[str]:
    """The dotted names of what a merge takes for a module in `variant`'s own wheel."""
    files = files_under(wheel, variant)
    modules = set()
    with Archive(Path(wheel)) as archive:
        members = {member.name: member for member in archive.members()}
        for name, member in files.items():
            path = name[scheme.end() :] if (scheme := _SITE_SCHEME.match(name)) else name
            symbols = init_symbols(path)
            if stem := module_stem(path, scan(members[member], symbols) if symbols else None):
                modules.add(dotted_name(stem))
    return sorted(modules)


def libraries_linked_by(wheel: Path) -> set[str]:
    """The file names of the shared libraries that its binaries link and that it does not hold."""
    with Archive(Path(wheel)) as archive:
        members = list(archive.members())
        binaries = [scan(member, ()) for member in members if BINARY_SUFFIX.search(member.name)]
    held = {member.name.rpartition("/")[2].lower() for member in members}
    needed = {name for binary in binaries if binary for name in binary.needed}
    return {name for name in needed if name.lower() not in held}
