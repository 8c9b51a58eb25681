"""Stamping a wheel, and reading stamps and manifests back."""

import json
from dataclasses import replace

import pytest

from merge_wheels import (
    MergeError,
    Stamp,
    files_under,
    merge,
    read_manifest,
    read_stamp,
    stamp_wheel,
)
from support.merging import SIMPLE, make_inputs, make_wheel, merged, refusal
from support.wheels import contents

STAMP = Stamp(12, "12.9", "12.9.7", "12.9.4", built_with={"cython": "3.3", "compiler": "gcc 12"})
STAMP_FILE = "@INFO@/wheelweld-stamp.json"


def test_a_stamp_is_added_and_nothing_else_changes(tmp_path):
    wheel = make_wheel(tmp_path, SIMPLE)
    stamped = stamp_wheel(wheel, STAMP, tmp_path / "out")
    assert (stamped.name, read_stamp(stamped), read_stamp(wheel)) == (wheel.name, STAMP, None)
    before, after = contents(wheel), contents(stamped)
    assert json.loads(after.pop("pkg-1.0.dist-info/wheelweld-stamp.json")) == {
        "format": 1,
        "cuda_major": 12,
        "toolkit": "12.9",
        "bindings": "12.9.7",
        "bindings_floor": "12.9.4",
        "dev": False,
        "built_with": {"compiler": "gcc 12", "cython": "3.3"},
    }
    assert [name for name in after if after[name] != before[name]] == ["pkg-1.0.dist-info/RECORD"]


def test_the_bytes_depend_on_the_contents_alone(tmp_path):
    one = make_wheel(tmp_path / "a", SIMPLE)
    other = make_wheel(tmp_path / "b", SIMPLE, entries=lambda members: members[::-1])
    stamp_wheel(other, replace(STAMP, bindings="12.9.9"), other.parent)
    same = replace(STAMP, built_with=dict(reversed(STAMP.built_with.items())))
    one, other = stamp_wheel(one, STAMP, one.parent), stamp_wheel(other, same, other.parent)
    assert one.read_bytes() == other.read_bytes()


@pytest.mark.parametrize(
    ("version", "marked"), [("1.0", "1.0+dev"), ("1.0+g1", "1.0+g1.dev"), ("1.0+dev", "1.0+dev")]
)
def test_a_dev_build_cannot_pass_for_a_release(tmp_path, version, marked):
    wheel = make_wheel(tmp_path, {"@DATA@/scripts/x": ""}, version=version)
    stamped = stamp_wheel(wheel, replace(STAMP, dev=True), tmp_path / "out")
    files = contents(stamped)
    assert stamped.name.startswith(f"pkg-{marked}-")
    assert all(name.startswith(f"pkg-{marked}.d") for name in files)
    assert f"\nVersion: {marked}\n".encode() in files[f"pkg-{marked}.dist-info/METADATA"]
    assert merge([stamped], tmp_path / "merged").wheel.name == stamped.name


def test_the_manifest_keeps_the_stamps_and_their_floors_hold(tmp_path):
    old, new = make_inputs(tmp_path, metadata={12: ["Requires-Dist: cuda-bindings==12.*"], 13: []})
    wheel = merge([stamp_wheel(old, STAMP, tmp_path), new], tmp_path / "out").wheel
    manifest = read_manifest(wheel)
    assert (manifest.majors, manifest.stamps) == ((12, 13), {12: STAMP, 13: None})
    assert manifest.floors == {12: "12.9.4", 13: "13"}
    assert (read_stamp(wheel), read_manifest(new)) == (None, None)


def test_files_under(tmp_path):
    result = merged(tmp_path, SIMPLE | {"pkg.libs/new.so": {13: "x"}})
    installed = {k: v for k, v in files_under(result.wheel, 12).items() if "dist-info" not in k}
    assert installed == {"pkg/__init__.py": "pkg.cu12/__init__.py", "pkg/mod.py": "pkg.cu12/mod.py"}
    with pytest.raises(MergeError, match="cu12 and cu13, not cu14"):
        files_under(result.wheel, 14)
    plain = make_wheel(tmp_path, SIMPLE)
    assert files_under(plain, 14) == {name: name for name in contents(plain)}


@pytest.mark.parametrize(
    "wrong",
    [{"toolkit": "13.0"}, {"bindings": ""}, {"bindings_floor": "12.9; x"}, {"cuda_major": 0}],
)
def test_a_stamp_that_contradicts_itself(tmp_path, wrong):
    with pytest.raises(MergeError, match=next(iter(wrong))):
        stamp_wheel(make_wheel(tmp_path, SIMPLE), replace(STAMP, **wrong), tmp_path / "out")


def test_only_a_sound_unmerged_wheel_is_stamped(tmp_path):
    with pytest.raises(MergeError, match="is a merged wheel"):
        stamp_wheel(merged(tmp_path).wheel, STAMP, tmp_path / "stamped")
    damaged = make_wheel(tmp_path, SIMPLE, entries=lambda members: [("x", b""), *members])
    with pytest.raises(MergeError, match="missing from RECORD"):
        stamp_wheel(damaged, STAMP, tmp_path / "stamped")
    assert not (tmp_path / "stamped").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 5}', "has format 5, and this release reads up to 4; upgrade"),
        ('{"format": 1}', "lacks the key"),
        ("[]", "malformed"),
        ("{", "malformed"),
    ],
)
def test_unreadable_documents(tmp_path, text, cause):
    assert cause in refusal(make_inputs(tmp_path, SIMPLE | {STAMP_FILE: text}), tmp_path)
    with pytest.raises(MergeError, match=cause):
        read_manifest(make_wheel(tmp_path, {"@INFO@/wheelweld-manifest.json": text}))


@pytest.mark.parametrize("floor", ["12.0.0+site", "12.x", "12.", "12..1", "12.1rc1"])
def test_a_floor_is_release_numbers_alone(tmp_path, floor):
    stamp = replace(STAMP, bindings_floor=floor)
    with pytest.raises(MergeError, match="release numbers alone"):
        stamp_wheel(make_wheel(tmp_path, SIMPLE), stamp, tmp_path / "out")
    text = json.dumps({"format": 1, **vars(stamp)})
    inputs = make_inputs(tmp_path, SIMPLE | {STAMP_FILE: {12: text}})
    assert f"bindings_floor is {floor!r}" in refusal(inputs, tmp_path)


def test_a_floor_above_the_wheels_own_cap(tmp_path):
    wheel = make_wheel(tmp_path, SIMPLE, metadata=["Requires-Dist: cuda-bindings>=12,<12.5"])
    message = refusal([stamp_wheel(wheel, STAMP, tmp_path / "out")], tmp_path)
    assert "12.9.4 or newer, but its requirement 'cuda-bindings>=12,<12.5' admits none" in message
