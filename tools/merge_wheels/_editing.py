"""Rewriting one wheel without unpacking it: a stamp, other members or fields, a joined set."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from merge_wheels._errors import Faults, MergeError
from merge_wheels._formats.documents import (
    MANIFEST_FILE,
    STAMP_FILE,
    ManifestFile,
    Stamp,
    check_stamp,
    encode_document,
    format_of,
    stamp_to_json,
)
from merge_wheels._formats.names import WheelName
from merge_wheels._plan.split import IMPORT_FIELDS
from merge_wheels._read.archive import Archive
from merge_wheels._read.split_set import read_manifest, wheels_of
from merge_wheels._read.verification import digest_text, verify
from merge_wheels._read.wheel import Wheel, open_wheel
from merge_wheels._write.wheel import Content, write_wheel


def stamp_wheel(wheel: Path, stamp: Stamp, output_dir: Path) -> Path:
    """Write a copy of `wheel` that carries `stamp`, in a fixed order and with fixed dates.

    A `dev` stamp also adds `dev` to the local version, so that no index accepts the wheel.
    """
    return _stamp(wheel, stamp, output_dir, verify_members=True)


def stamp_for_merge(wheel: Path, stamp: Stamp, output_dir: Path) -> Path:
    """The same without reading the members, which the merge checks against RECORD."""
    return _stamp(wheel, stamp, output_dir, verify_members=False)


def _stamp(wheel: Path, stamp: Stamp, output_dir: Path, *, verify_members: bool) -> Path:
    try:
        check_stamp(stamp)
    except ValueError as error:
        raise MergeError(f"{wheel}: cannot be stamped: {error}") from None
    faults = Faults()
    with Archive(Path(wheel)) as archive:
        with faults.gathering():
            source = open_wheel(archive, faults)
            if verify_members:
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


def join_split_set(wheel: Path, output_dir: Path) -> Path:
    """Write the one wheel that holds what the split set of `wheel` installs."""
    faults, manifest = Faults(), read_manifest(wheel)
    assert manifest
    with ExitStack() as stack:
        archives = [stack.enter_context(Archive(path)) for path in wheels_of(wheel)]
        front, *parts = wheels = [open_wheel(archive, faults) for archive in archives]
        verify((member for own in wheels for member in own.members()), faults)
        for part in parts:
            for joined, own in ((front.root, part.root), (front.data, part.data)):
                faults += (
                    f"{own[path]} is in two wheels of the set" for path in own.keys() & joined
                )
                joined.update(own)
        faults.raise_any()

        common, described = parts[-1], front.metadata
        pins = {f"{part.name.project}=={part.name.version}" for part in parts}
        described.set("Requires-Dist", [r for r in described.all("Requires-Dist") if r not in pins])
        for field in IMPORT_FIELDS:
            described.set(field, common.metadata.all(field))
        info: dict[str, Content] = {**common.info, "METADATA": described.encode()}
        info[MANIFEST_FILE] = ManifestFile(replace(manifest, split=None))
        return _write_with(front, front.name, info, output_dir)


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
