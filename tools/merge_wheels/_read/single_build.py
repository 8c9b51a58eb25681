"""Reading a merged wheel of one major as that major's own, so that such wheels can be merged."""

from merge_wheels._formats.documents import MANIFEST_FILE, OWN_ENTRY_POINTS_FILE, decode_document
from merge_wheels._formats.manifest import manifest_from_json
from merge_wheels._read.archive import Member
from merge_wheels._read.wheel import Wheel


def unmerge_single_build(wheel: Wheel) -> None:
    """Drop what its merge added, and give each file its old name. Other wheels stay as they are."""
    document, entry_points = map(wheel.info.get, (MANIFEST_FILE, OWN_ENTRY_POINTS_FILE))
    if document is None or entry_points is None:
        return
    manifest = decode_document(str(document), document.text(), manifest_from_json)
    if len(manifest.majors) > 1:
        return
    (major,), added = manifest.majors, set(manifest.added)
    originals = {stored: original for original, stored in manifest.files[major].items()}

    def restored(members: dict[str, Member]) -> dict[str, Member]:
        # A key is the member's name without the .data or .dist-info folder, which stays the same.
        return {
            originals.get(member.name, member.name)[len(member.name) - len(key) :]: member
            for key, member in members.items()
            if member.name not in added
        }

    wheel.root, wheel.data, wheel.info = map(restored, (wheel.root, wheel.data, wheel.info))
    wheel.info["entry_points.txt"] = entry_points
    wheel.merged_as = major, manifest.stamps[major]
