"""Replacing some members of a wheel."""

import zipfile

from merge_wheels import merge
from merge_wheels._editing import replace_members
from support.merging import SIMPLE, make_wheel
from support.wheels import Executable, contents


def test_a_replaced_member_gets_its_hash_and_keeps_its_mode(tmp_path):
    wheel = make_wheel(tmp_path / "cu12", {**SIMPLE, "pkg/tool": Executable(b"old")})
    with zipfile.ZipFile(tmp_path / "new.zip", "w") as new:
        new.writestr("pkg/tool", b"newer")

    result = merge([replace_members(wheel, tmp_path / "new.zip")], tmp_path).wheel

    assert contents(result)["pkg/tool"] == b"newer"
    with zipfile.ZipFile(result) as archive:
        assert archive.getinfo("pkg/tool").external_attr >> 16 & 0o111
