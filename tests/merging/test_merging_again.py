"""A merge that knows the last one unpacks only the members whose bytes in the zip have changed."""

import zipfile

import pytest

from merge_wheels import MergeError, merge
from merge_wheels._merge import merge_again
from merge_wheels._read import verification
from support.merging import SIMPLE, make_inputs


def again(inputs, folder, verified):
    return merge_again(inputs, folder, verified, name=None, compact=False, split=False).wheel


def test_it_gives_the_bytes_of_a_first_merge(tmp_path, monkeypatch):
    verified, unpacked, scan = {}, set(), verification.scan
    again(make_inputs(tmp_path, {**SIMPLE, "pkg/data": "old"}), tmp_path / "first", verified)
    remembered = len(verified)
    inputs = make_inputs(tmp_path, {**SIMPLE, "pkg/data": "new"})
    expected = merge(inputs, tmp_path / "expected").wheel
    monkeypatch.setattr(
        verification, "scan", lambda member, *more: unpacked.add(member.name) or scan(member, *more)
    )

    assert again(inputs, tmp_path / "second", verified).read_bytes() == expected.read_bytes()
    assert unpacked == {"pkg/data"}
    assert len(verified) == remembered


def test_damage_behind_the_same_name_hash_and_crc_is_found(tmp_path):
    files, verified = {**SIMPLE, "pkg/data": "sound @MAJOR@"}, {}
    inputs = make_inputs(tmp_path, files, compression=zipfile.ZIP_STORED)
    again(inputs, tmp_path / "first", verified)
    inputs[0].write_bytes(inputs[0].read_bytes().replace(b"sound", b"SOUND"))

    with pytest.raises(MergeError, match="pkg/data fails its CRC"):
        again(inputs, tmp_path / "second", verified)
