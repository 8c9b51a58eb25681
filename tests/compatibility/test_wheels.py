"""Wheels that earlier releases stamped and merged open whole, through the same public functions."""

import json
import shutil
import subprocess
import sysconfig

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
from support.cache import environment
from support.frozen import FROZEN, losses
from support.merging import Site, make_inputs
from support.tiny_c import SUFFIX, extension
from support.wheels import contents, make_wheel

NAME = "frozen_words-1.0-py3-none-any.whl"
LINKED = "frozen_linked-1.0-cp311-abi3-linux_x86_64.whl"
STAMP_FILE, MANIFEST_FILE = "wheelweld-stamp.json", "wheelweld-manifest.json"
REPORT = """
    import importlib.util, tables, words.built
    print(words.built.MAJOR, tables.MAJOR, bool(importlib.util.find_spec("words.newer")))
"""


class Wheels:
    """One package's wheels of one release."""

    def __init__(self, release, name):
        self.stamped = {major: FROZEN / release / f"stamped/cu{major}" / name for major in (12, 13)}
        self.merged = FROZEN / release / "merged" / name
        (self.plain,) = FROZEN.glob(f"{release}/release/frozen_plain-*.whl")

    def stamp(self, major):
        written = document(self.stamped[major], STAMP_FILE)
        fields = ("cuda_major", "toolkit", "bindings", "bindings_floor", "dev", "built_with")
        return Stamp(*(written[name] for name in fields), written.get("libraries", {}))


@pytest.fixture
def old(release):
    return Wheels(release, NAME)


@pytest.fixture
def linked():
    """Of format 2: it links the toolkit's runtime, and needs no bindings."""
    return Wheels("b18d13e", LINKED)


def document(wheel, name):
    (data,) = (data for path, data in contents(wheel).items() if path.endswith(f"-info/{name}"))
    return json.loads(data)


def assert_each_major_gets_its_own_build(old, wheel, folder):
    site = Site(folder / "site").install(wheel, old.plain)
    assert [site.run(major, REPORT) for major in (12, 13)] == ["12 12 False", "13 13 True"]


def test_a_stamp_is_read_whole(old):
    stamp = read_stamp(old.stamped[12])
    assert (stamp.cuda_major, stamp.toolkit, stamp.dev) == (12, "12.9", False)
    assert (stamp.bindings, stamp.bindings_floor) == ("12.9.11", "12.9.4")
    assert "setuptools" in stamp.built_with
    assert stamp == old.stamp(12)


def test_a_manifest_is_read_whole(old):
    manifest, written = read_manifest(old.merged), document(old.merged, MANIFEST_FILE)
    assert isinstance(manifest, Manifest)
    assert manifest.majors == (12, 13)
    assert manifest.stamps == {12: old.stamp(12), 13: old.stamp(13)}
    assert manifest.floors == {12: "12.9.4", 13: "13.0.3"}
    assert manifest.files == {build["cuda_major"]: build["files"] for build in written["builds"]}
    assert manifest.preloads == {12: (), 13: ()}
    assert list(manifest.added) == written["added"]


@pytest.mark.parametrize("major", [12, 13])
def test_each_majors_files_are_found_in_the_merged_wheel(old, major):
    merged, where = contents(old.merged), files_under(wheel=old.merged, major=major)
    own = {
        name: data for name, data in contents(old.stamped[major]).items() if "-info/" not in name
    }
    assert {name: merged[where[name]] for name in where if "-info/" not in name} == own


def test_old_stamped_wheels_merge(old, tmp_path):
    result = merge(inputs=list(old.stamped.values()), output_dir=tmp_path, compact=True)
    assert isinstance(result, MergeResult)
    assert (result.wheel, result.majors) == (tmp_path / NAME, (12, 13))
    assert any("words.built" in note for note in result.notes)
    assert_each_major_gets_its_own_build(old, result.wheel, tmp_path)
    was, now = (document(wheel, MANIFEST_FILE) for wheel in (old.merged, result.wheel))
    assert list(losses(was, now, {"format", "added"})) == []


def test_an_old_stamped_wheel_merges_with_a_new_one(old, tmp_path):
    own = contents(old.stamped[13])
    files = {name: data for name, data in own.items() if not name.endswith((STAMP_FILE, "RECORD"))}
    plain = make_wheel(tmp_path / "plain", files, name="frozen-words")
    stamped = stamp_wheel(wheel=plain, stamp=old.stamp(13), output_dir=tmp_path / "stamped")
    written = (document(wheel, STAMP_FILE) for wheel in (old.stamped[13], stamped))
    assert list(losses(*written, {"format"})) == []
    assert_each_major_gets_its_own_build(
        old, merge([old.stamped[12], stamped], tmp_path).wheel, tmp_path
    )


def test_an_old_merged_wheel_works_beside_a_new_one(old, tmp_path):
    inputs = [
        make_wheel(
            tmp_path / f"cu{major}", {"later.py": f"from words.built import MAJOR  # {major}"}
        )
        for major in (12, 13)
    ]
    site = Site(tmp_path / "site").install(
        old.merged, old.plain, merge(inputs, tmp_path / "out").wheel
    )
    assert [site.run(major, "import later; print(later.MAJOR)") for major in (12, 13)] == [
        "12",
        "13",
    ]


@pytest.mark.skipif(sysconfig.get_platform() != "linux-x86_64", reason="its binaries are for that")
@pytest.mark.parametrize("imports", ["linked.runtime, later", "later, linked.runtime"])
def test_an_old_wheel_and_a_new_one_agree_in_either_order(linked, tmp_path, imports):
    """On its own, the one that comes second would take CUDA 13."""
    is_old_first = imports.startswith("linked")
    majors = (12, 13) if is_old_first else (12,)
    files = {f"later{SUFFIX}": lambda m: extension("later", m)}
    inputs = zip(make_inputs(tmp_path, files, majors), majors, strict=True)
    wheels = [stamp_wheel(w, Stamp(m, f"{m}.0", None, None), tmp_path / str(m)) for w, m in inputs]
    for wheel in (linked.merged, merge(wheels, tmp_path / "out").wheel):
        shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    runtimes = [
        "nvidia-cuda-runtime-cu12",
        *([] if is_old_first else ["nvidia-cuda-runtime==13.*"]),
    ]
    command = [environment(*runtimes), "-W", "error", "-c"]
    code = f"import {imports}; print(linked.runtime.BUILT, later.MAJOR)"
    assert subprocess.check_output([*command, code], cwd=tmp_path / "site").split() == [b"12"] * 2


def test_a_refusal_has_its_faults(old, tmp_path):
    with pytest.raises(MergeError) as refusal:
        merge([old.stamped[12], shutil.copy(old.stamped[12], tmp_path)], tmp_path / "out")
    (fault,) = refusal.value.faults
    assert "cu12" in fault


def test_format_2_is_read_whole(linked):
    for major, wheel in linked.stamped.items():
        assert document(wheel, STAMP_FILE)["format"] == 2
        stamp = read_stamp(wheel)
        assert (stamp.bindings, stamp.bindings_floor) == (None, None)
        assert stamp.libraries == {f"libcudart.so.{major}": "cudart"}
        assert stamp == linked.stamp(major)
    manifest, written = read_manifest(linked.merged), document(linked.merged, MANIFEST_FILE)
    assert written["format"] == 2
    assert manifest.stamps == {12: linked.stamp(12), 13: linked.stamp(13)}
    assert manifest.floors == {12: None, 13: None}
    assert manifest.files == {build["cuda_major"]: build["files"] for build in written["builds"]}
    assert list(manifest.added) == written["added"]


def test_format_2_stamps_merge_to_the_same_manifest_and_requirements(linked, tmp_path):
    wheels = (linked.merged, merge(list(linked.stamped.values()), tmp_path, compact=True).wheel)
    was, now = (document(wheel, MANIFEST_FILE) for wheel in wheels)
    assert list(losses(was, now, {"format", "added"})) == []
    was, now = (contents(wheel)["frozen_linked-1.0.dist-info/METADATA"] for wheel in wheels)
    assert b'cuda-toolkit[cudart]==12.*; extra == "cu12"' in was
    assert {*was.splitlines()} <= {*now.splitlines()}


@pytest.mark.skipif(sysconfig.get_platform() != "linux-x86_64", reason="its binaries are for that")
@pytest.mark.parametrize("major", [12, 13])
def test_the_wheels_of_both_releases_load_one_major_in_one_process(linked, tmp_path, major):
    first = Wheels("926991e", NAME)
    for wheel in (first.merged, first.plain, linked.merged):
        shutil.unpack_archive(wheel, tmp_path, "zip")
    python = environment(f"cuda-bindings=={major}.*", f"cuda-toolkit[cudart]=={major}.*")
    code = "import linked.runtime as r, words.built as w; print(r.BUILT, r.LOADED, w.MAJOR)"
    printed = subprocess.check_output([python, "-c", code], cwd=tmp_path, text=True)
    assert printed.split() == [str(major)] * 3
