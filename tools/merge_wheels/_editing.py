"""Rewriting one wheel without unpacking it: adding a stamp, or replacing members or fields."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from merge_wheels._errors import Faults, MergeError
from merge_wheels._formats.documents import (
    MANIFEST_FILE,
    STAMP_FILE,
    Stamp,
    check_stamp,
    encode_document,
    format_of,
    stamp_to_json,
)
from merge_wheels._formats.names import WheelName
from merge_wheels._read.archive import Archive
from merge_wheels._read.verification import digest_text, verify
from merge_wheels._read.wheel import Wheel, open_wheel
from merge_wheels._write.wheel import Content, write_wheel


def stamp_wheel(wheel: Path, stamp: Stamp, output_dir: Path) -> Path:
    """Write a copy of `wheel` that carries `stamp`, in a fixed order and with fixed dates.

    A `dev` stamp also adds `dev` to the local version, so that no index accepts the wheel.
    """
    try:
        check_stamp(stamp)
    except ValueError as error:
        raise MergeError(f"{wheel}: cannot be stamped: {error}") from None
    faults = Faults()
    with Archive(Path(wheel)) as archive:
        with faults.gathering():
            source = open_wheel(archive, faults)
            verify(source.members(), faults)
            if MANIFEST_FILE in source.info:
                faults.append(f"{wheel}: is a merged wheel; stamp each major's own wheel")
        faults.raise_any()

        name = source.name
        info: dict[str, Content] = {**source.info}
        info[STAMP_FILE] = encode_document(stamp_to_json(stamp), format_of(stamp))
        if stamp.dev:
            name = name._replace(version=_with_dev_label(name.version))
            source.metadata.set("Version", [name.version])
            info["METADATA"] = source.metadata.encode()
        return _write_with(source, name, info, Path(output_dir))


def replace_metadata_fields(
    wheel: Path, fields: Mapping[str, Sequence[str]], output_dir: Path
) -> Path:
    """Write a copy of `wheel` whose METADATA has these values."""
    faults = Faults()
    with Archive(wheel) as archive:
        source = open_wheel(archive, faults)
        verify(source.members(), faults)
        faults.raise_any()
        for field, values in fields.items():
            source.metadata.set(field, values)
        info: dict[str, Content] = {**source.info, "METADATA": source.metadata.encode()}
        return _write_with(source, source.name, info, output_dir)


def _write_with(source: Wheel, name: WheelName, info: Mapping[str, Content], folder: Path) -> Path:
    files: dict[str, Content] = {
        **source.root,
        **{f"{name.stem}.data/{path}": member for path, member in source.data.items()},
        **{f"{name.stem}.dist-info/{path}": content for path, content in info.items()},
    }
    return write_wheel(folder, name, files, [source.archive])


def _with_dev_label(version: str) -> str:
    local = version.partition("+")[2]
    if "dev" in local.split("."):
        return version
    return f"{version}.dev" if local else f"{version}+dev"


def replace_members(wheel: Path, replacements: Path) -> Path:
    """Rewrite `wheel` with the members of the zip `replacements` in place of its own."""
    faults = Faults()
    with Archive(wheel) as archive, Archive(replacements) as others:
        source = open_wheel(archive, faults)
        faults.raise_any()
        members = {member.name: member for member in source.members()}
        for member in others.members():
            hasher = hashlib.sha256()
            for chunk in member.chunks():
                hasher.update(chunk)
            member.digest = digest_text(hasher)
            member.executable = members[member.name].executable
            members[member.name] = member
        return write_wheel(wheel.parent, source.name, members, [archive, others])
