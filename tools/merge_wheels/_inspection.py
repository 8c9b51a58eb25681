"""Questions about one finished wheel, merged or not. A split set answers as its merged wheel."""

import re
from pathlib import Path

from merge_wheels._errors import MergeError
from merge_wheels._formats.documents import STAMP_FILE, Stamp, decode_document, stamp_from_json
from merge_wheels._formats.variant import Variant
from merge_wheels._read.binaries import MAGIC
from merge_wheels._read.modules import dotted_name, init_symbols, module_stem
from merge_wheels._read.split_set import members_of, read_manifest
from merge_wheels._read.torch_use import TorchUse, torch_use
from merge_wheels._read.verification import scan
from merge_wheels._read.wheel import read_info_file

_SITE_SCHEME = re.compile(r"[^/]+\.data/(pure|plat)lib/")


def read_stamp(wheel: Path) -> Stamp | None:
    """The stamp of an unmerged wheel, if it has one."""
    found = read_info_file(Path(wheel), STAMP_FILE)
    return decode_document(*found, stamp_from_json) if found else None


def files_under(wheel: Path, major: Variant | int) -> dict[str, str]:
    """Each file of one build's own wheel, by its name there, and the member that now holds it.

    A wheel that is not merged gives every member under its own name.
    """
    manifest = read_manifest(wheel)
    with members_of(Path(wheel)) as members:
        if manifest is None:
            return {name: name for name in members}
    try:
        build = manifest.build_for(major if isinstance(major, Variant) else Variant(major))
    except LookupError as error:
        raise MergeError(f"{wheel}: {error}") from None
    return dict(sorted(manifest.files_of(build, members).items()))


def modules_under(wheel: Path, variant: Variant) -> list[str]:
    """The dotted names of what a merge takes for a module in `variant`'s own wheel."""
    files = files_under(wheel, variant)
    modules = set()
    with members_of(Path(wheel)) as members:
        for name, member in files.items():
            path = name[scheme.end() :] if (scheme := _SITE_SCHEME.match(name)) else name
            symbols = init_symbols(path)
            if stem := module_stem(path, scan(members[member], symbols) if symbols else None):
                modules.add(dotted_name(stem))
    return sorted(modules)


def files_foreign_to(wheel: Path, variant: Variant) -> list[str]:
    """The members that `variant`'s own wheel had otherwise or not at all, as they are installed."""
    if (manifest := read_manifest(wheel)) is None:
        return []
    with members_of(wheel) as members:
        crcs = {name: member.crc for name, member in members.items()}
    own = files_under(wheel, variant)
    return [
        re.sub(r"^[^/]+\.data/\w+/", "", member)
        for build in manifest.builds
        for name, member in build.files.items()
        if crcs.get(member) != crcs.get(own.get(name, "")) and ".dist-info/" not in member
    ]


def torch_used_by(wheel: Path) -> TorchUse:
    """What the binaries of a wheel that was built with torch need of it."""
    with members_of(wheel) as members:
        for member in members.values():
            if next(member.chunks(), b"").startswith(MAGIC):
                member.binary = scan(member, ())
        return torch_use(members.values(), built_with_torch=True)
