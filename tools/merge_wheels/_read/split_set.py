"""Reading the wheels of a split set as the one merged wheel that they were cut from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from merge_wheels._errors import MergeError
from merge_wheels._formats.documents import (
    MANIFEST_FILE,
    Manifest,
    decode_document,
    manifest_from_json,
)
from merge_wheels._formats.names import parse_file_name
from merge_wheels._read.archive import Archive, Member
from merge_wheels._read.wheel import read_info_file


def read_manifest(wheel: Path) -> Manifest | None:
    """The manifest of a merged wheel or of any wheel of a split set, and None for any other."""
    found = read_info_file(Path(wheel), MANIFEST_FILE)
    return decode_document(*found, manifest_from_json) if found else None


def wheels_of(wheel: Path) -> list[Path]:
    """The whole split set that `wheel` is of, the front wheel first; or else `wheel` alone."""
    manifest = read_manifest(wheel)
    if manifest is None or manifest.split is None:
        return [wheel]
    if not (parsed := parse_file_name(wheel.name)):
        raise MergeError(f"{wheel}: is not named PROJECT-VERSION-PYTHON-ABI-PLATFORM.whl")
    names = (parsed[0]._replace(project=project) for project in manifest.split_projects)
    wheels = [wheel.with_name(str(name)) for name in names]
    for other in wheels:
        if not other.is_file():
            raise MergeError(f"{wheel}: is one of a split set, and {other.name} is not beside it")
        if other != wheel and read_manifest(other) != manifest:
            raise MergeError(f"{wheel}: is one of a split set, and {other.name} is of another")
    return wheels


@contextmanager
def members_of(wheel: Path) -> Iterator[dict[str, Member]]:
    """By the names that the manifest knows. Of a split set's metadata, the front wheel's."""
    front, *parts = wheels_of(wheel)
    with ExitStack() as archives:
        listed = archives.enter_context(Archive(front)).members()
        members = {member.name: member for member in listed}
        for part in parts:
            own, merged = (f"{'-'.join(path.name.split('-')[:2])}." for path in (part, front))
            for member in archives.enter_context(Archive(part)).members():
                if member.name.startswith(f"{own}data/"):
                    members[merged + member.name.removeprefix(own)] = member
                elif not member.name.startswith(f"{own}dist-info/"):
                    members[member.name] = member
        yield {name: member for name, member in members.items() if not name.endswith("/")}
