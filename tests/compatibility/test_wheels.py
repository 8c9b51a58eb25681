"""Wheels that release 0.1.0 stamped and merged open whole, through the same public functions."""

import json
import shutil

import pytest

from merge_wheels import (
    Manifest,
    MergeError,
    MergeResult,
    Stamp,
    files_under,
    merge,
    read_manifest,
    read_stamp,
    stamp_wheel,
)
from support.frozen import FROZEN, losses
from support.merging import Site
from support.wheels import contents, make_wheel

NAME = "frozen_words-1.0-py3-none-any.whl"
STAMPED = {major: FROZEN / f"stamped/cu{major}" / NAME for major in (12, 13)}
MERGED = FROZEN / "merged" / NAME
(PLAIN,) = FROZEN.glob("release/frozen_plain-*.whl")
STAMP_FILE, MANIFEST_FILE = "wheelweld-stamp.json", "wheelweld-manifest.json"
REPORT = """
    import importlib.util, tables, words.built
    print(words.built.MAJOR, tables.MAJOR, bool(importlib.util.find_spec("words.newer")))
"""


def document(wheel, name):
    return json.loads(contents(wheel)[f"frozen_words-1.0.dist-info/{name}"])


def stamp_of(major):
    written = document(STAMPED[major], STAMP_FILE)
    fields = ("cuda_major", "toolkit", "bindings", "bindings_floor", "dev", "built_with")
    return Stamp(*(written[name] for name in fields))


def assert_each_major_gets_its_own_build(wheel, folder):
    site = Site(folder / "site").install(wheel, PLAIN)
    assert [site.run(major, REPORT) for major in (12, 13)] == ["12 12 False", "13 13 True"]


def test_a_stamp_is_read_whole():
    stamp = read_stamp(STAMPED[12])
    assert (stamp.cuda_major, stamp.toolkit, stamp.dev) == (12, "12.9", False)
    assert (stamp.bindings, stamp.bindings_floor) == ("12.9.11", "12.9.4")
    assert "setuptools" in stamp.built_with
    assert stamp == stamp_of(12)


def test_a_manifest_is_read_whole():
    manifest, written = read_manifest(MERGED), document(MERGED, MANIFEST_FILE)
    assert isinstance(manifest, Manifest)
    assert manifest.majors == (12, 13)
    assert manifest.stamps == {12: stamp_of(12), 13: stamp_of(13)}
    assert manifest.floors == {12: "12.9.4", 13: "13.0.3"}
    assert manifest.files == {build["cuda_major"]: build["files"] for build in written["builds"]}
    assert manifest.preloads == {12: (), 13: ()}
    assert list(manifest.added) == written["added"]


@pytest.mark.parametrize("major", STAMPED)
def test_each_majors_files_are_found_in_the_merged_wheel(major):
    merged, where = contents(MERGED), files_under(wheel=MERGED, major=major)
    own = {name: data for name, data in contents(STAMPED[major]).items() if "-info/" not in name}
    assert {name: merged[where[name]] for name in where if "-info/" not in name} == own


def test_old_stamped_wheels_merge(tmp_path):
    result = merge(inputs=list(STAMPED.values()), output_dir=tmp_path, name=None)
    assert isinstance(result, MergeResult)
    assert (result.wheel, result.majors) == (tmp_path / NAME, (12, 13))
    assert any("words.built" in note for note in result.notes)
    assert_each_major_gets_its_own_build(result.wheel, tmp_path)
    old, new = (document(wheel, MANIFEST_FILE) for wheel in (MERGED, result.wheel))
    assert list(losses(old, new, {"format", "added"})) == []


def test_an_old_stamped_wheel_merges_with_a_new_one(tmp_path):
    old = contents(STAMPED[13])
    files = {name: data for name, data in old.items() if not name.endswith((STAMP_FILE, "RECORD"))}
    plain = make_wheel(tmp_path / "plain", files, name="frozen-words")
    stamped = stamp_wheel(wheel=plain, stamp=stamp_of(13), output_dir=tmp_path / "stamped")
    written = (document(wheel, STAMP_FILE) for wheel in (STAMPED[13], stamped))
    assert list(losses(*written, {"format"})) == []
    assert_each_major_gets_its_own_build(merge([STAMPED[12], stamped], tmp_path).wheel, tmp_path)


def test_an_old_merged_wheel_works_beside_a_new_one(tmp_path):
    inputs = [
        make_wheel(
            tmp_path / f"cu{major}", {"later.py": f"from words.built import MAJOR  # {major}"}
        )
        for major in (12, 13)
    ]
    site = Site(tmp_path / "site").install(MERGED, PLAIN, merge(inputs, tmp_path / "out").wheel)
    assert [site.run(major, "import later; print(later.MAJOR)") for major in (12, 13)] == [
        "12",
        "13",
    ]


def test_a_refusal_has_its_faults(tmp_path):
    with pytest.raises(MergeError) as refusal:
        merge([STAMPED[12], shutil.copy(STAMPED[12], tmp_path)], tmp_path / "out")
    (fault,) = refusal.value.faults
    assert "cu12" in fault
