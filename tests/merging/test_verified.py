"""A merge that is told which members it has verified before, and the replacing of members."""

import zipfile

import pytest

from merge_wheels import MergeError, merge
from merge_wheels._merge import merge_knowing
from merge_wheels._read.verified import Verified
from merge_wheels._replacing import replace_members
from support.merging import SIMPLE, make_inputs, make_wheel
from support.wheels import Executable, contents, record_hash


@pytest.fixture
def verified(tmp_path):
    first = Verified()
    merge_knowing(make_inputs(tmp_path / "first"), tmp_path / "first", None, first)
    return Verified(first.encode())


def test_known_members_give_the_same_wheel(tmp_path, verified):
    inputs = make_inputs(tmp_path)

    again = merge_knowing(inputs, tmp_path / "again", None, verified).wheel

    assert not verified.has_grown
    assert again.read_bytes() == merge(inputs, tmp_path / "plain").wheel.read_bytes()


def test_a_known_member_must_still_match_its_record(tmp_path, verified):
    inputs = make_inputs(tmp_path)
    members = contents(inputs[0])
    right, wrong = (record_hash(text).encode() for text in (b"MAJOR = 12", b"MAJOR = 13"))
    with zipfile.ZipFile(inputs[0], "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in members.items():
            wheel.writestr(name, data.replace(right, wrong))

    with pytest.raises(MergeError, match="does not match its hash in RECORD"):
        merge_knowing(inputs, tmp_path / "again", None, verified)


@pytest.mark.parametrize("text", ["", "[]", "{", '[["older"], {"a": 1}]'])
def test_a_damaged_or_older_list_knows_nothing(text):
    assert Verified(text).encode() == Verified().encode()


def test_a_replaced_member_gets_its_hash_and_keeps_its_mode(tmp_path):
    wheel = make_wheel(tmp_path / "cu12", {**SIMPLE, "pkg/tool": Executable(b"old")})
    with zipfile.ZipFile(tmp_path / "new.zip", "w") as new:
        new.writestr("pkg/tool", b"newer")

    result = merge([replace_members(wheel, tmp_path / "new.zip")], tmp_path).wheel

    assert contents(result)["pkg/tool"] == b"newer"
    with zipfile.ZipFile(result) as archive:
        assert archive.getinfo("pkg/tool").external_attr >> 16 & 0o111
