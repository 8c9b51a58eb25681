"""Opening a wheel, and refusing one whose structure is wrong."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from merge_wheels._errors import Faults, MergeError
from merge_wheels._formats import names
from merge_wheels._formats.documents import Stamp
from merge_wheels._formats.names import WheelName
from merge_wheels._formats.variant import Variant
from merge_wheels._read.archive import Archive, Member
from merge_wheels._read.verification import SIGNATURE_SUFFIXES, apply_record

_FIELD = re.compile(r"([!-9;-~]+):[ \t]*(.*)", re.DOTALL)

# For a path between two slashes: an empty, `.` or `..` part, or a drive.
_UNSAFE_PART = re.compile(r"/(\.{0,2}/|(?<=^/)[A-Za-z]:)")
_UNSAFE_CHARACTER = re.compile(r"[\\\x00-\x1f]")
_SCHEMES = ("purelib", "platlib", "scripts", "headers", "data")


class Headers:
    """A `Name: value` file, changed line by line so that the other lines stay byte for byte."""

    def __init__(self, member: Member) -> None:
        head, *body = re.split(r"\r?\n\r?\n", member.text(), maxsplit=1)
        self.body = "".join(body)
        self.fields: list[tuple[str, str]] = []
        for line in re.split(r"\r?\n(?![ \t])", head.rstrip("\r\n")):
            field = _FIELD.fullmatch(line)
            if field is None:
                raise MergeError(f"{member} has a line that is no 'Name: value': {line[:60]!r}")
            self.fields.append((field[1], field[2]))

    def all(self, name: str) -> list[str]:
        name = name.lower()
        return [value.strip() for key, value in self.fields if key.lower() == name]

    def get(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def set(self, name: str, values: Iterable[str]) -> None:
        """Put `values` where the field first was, or else last."""
        keys = [key.lower() for key, _ in self.fields]
        at = keys.index(name.lower()) if name.lower() in keys else len(keys)
        later = [field for field in self.fields[at:] if field[0].lower() != name.lower()]
        self.fields[at:] = [*((name, value) for value in values), *later]

    def encode(self) -> bytes:
        head = "".join(f"{key}: {value}\n" for key, value in self.fields)
        return (f"{head}\n{self.body}" if self.body else head).encode()


@dataclass
class Wheel:
    archive: Archive
    name: WheelName  # with the project and the version as METADATA has them
    file_name: WheelName
    renamed_for: Variant | None  # the variant of a NAME.cu12.whl
    metadata: Headers
    wheel_file: Headers
    info: dict[str, Member]  # by path inside .dist-info, without RECORD and its signatures
    data: dict[str, Member]  # by path inside .data
    root: dict[str, Member]
    merged_as: tuple[Variant, Stamp | None] | None = None  # if it was merged with no other major

    @property
    def path(self) -> Path:
        return self.archive.path

    def members(self) -> list[Member]:
        return [*self.root.values(), *self.data.values(), *self.info.values()]


def find_dist_info(archive: Archive, members: Mapping[str, Member]) -> str:
    found = {name[: name.index("/")] for name in members if ".dist-info/" in name}
    folders = sorted(folder for folder in found if folder.endswith(".dist-info"))
    if len(folders) != 1:
        raise MergeError(f"{archive.path}: has {len(folders)} .dist-info folders; a wheel has one")
    return folders[0]


def read_info_file(wheel: Path, name: str) -> tuple[str, str] | None:
    """One file of a wheel's `.dist-info`: what to call it in a message, and its text."""
    with Archive(wheel) as archive:
        members = {member.name: member for member in archive.members()}
        member = members.get(f"{find_dist_info(archive, members)}/{name}")
        return (str(member), member.text()) if member else None


def open_wheel(archive: Archive, faults: Faults) -> Wheel:
    """Raises if nothing can be made of the wheel, and adds lesser trouble to `faults`."""
    members = _safe_members(archive, faults)
    dist_info = find_dist_info(archive, members)
    required = ("METADATA", "WHEEL", "RECORD")
    if missing := [name for name in required if f"{dist_info}/{name}" not in members]:
        raise MergeError(*(f"{archive.path}: has no {dist_info}/{name}" for name in missing))
    record = members.pop(f"{dist_info}/RECORD")
    for signature in SIGNATURE_SUFFIXES:
        members.pop(record.name + signature, None)
    with faults.gathering():
        apply_record(record, members, faults)

    parsed = names.parse_file_name(archive.path.name)
    if parsed is None:
        raise MergeError(f"{archive.path}: is not named PROJECT-VERSION-PYTHON-ABI-PLATFORM.whl")
    file_name, renamed_for = parsed
    metadata = Headers(members[f"{dist_info}/METADATA"])
    wheel_file = Headers(members[f"{dist_info}/WHEEL"])
    if names.release_of(version := wheel_file.get("Wheel-Version"))[:1] != (1,):
        raise MergeError(f"{archive.path}: has Wheel-Version {version!r}; only 1.x is known")
    name = _identify(archive.path, file_name, metadata, faults)

    wheel = Wheel(archive, name, file_name, renamed_for, metadata, wheel_file, {}, {}, {})
    for path, member in members.items():
        top, _, rest = path.partition("/")
        if top == dist_info:
            wheel.info[rest] = member
        elif not (rest and top.endswith(".data")):
            wheel.root[path] = member
        elif rest.partition("/")[0] not in _SCHEMES or "/" not in rest:
            faults.append(f"{member} is in none of the .data folders ({', '.join(_SCHEMES)})")
        elif wheel.data.setdefault(rest, member) is not member:
            faults.append(f"{member} is in the wheel twice")
    return wheel


def _safe_members(archive: Archive, faults: Faults) -> dict[str, Member]:
    members: dict[str, Member] = {}
    for member in archive.members():
        path = member.name.removesuffix("/")
        if _UNSAFE_PART.search(f"/{path}/") or _UNSAFE_CHARACTER.search(path):
            faults.append(f"{member} is a path that leaves the wheel, or is not in plain form")
        elif member.name.endswith("/") and not member.size:
            continue
        elif members.setdefault(member.name, member) is not member:
            faults.append(f"{member} is in the wheel twice")
    return members


def _identify(path: Path, file_name: WheelName, metadata: Headers, faults: Faults) -> WheelName:
    project = metadata.get("Name")
    if not names.is_project_name(project):
        raise MergeError(f"{path}: METADATA has no valid Name")
    try:
        version, in_name = map(names.normal_version, (metadata.get("Version"), file_name.version))
    except ValueError as error:
        raise MergeError(f"{path}: {error}") from None

    def identity(project: str, version: str) -> tuple[str, str]:
        base = names.canonical(names.split_project(project)[0])
        return base, names.version_key(version)

    if identity(project, version) != identity(file_name.project, in_name):
        faults.append(f"{path}: holds {project} {version}, which is not what its name says")
    return file_name._replace(project=project, version=version)
