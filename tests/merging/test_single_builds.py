"""Majors that were built on two machines, each merged on its own, merge as their own wheels do."""

import os
from dataclasses import replace

import pytest

from merge_wheels import Stamp, merge, stamp_wheel
from support.audits import LINUX, SO, elf
from support.tiny_c import needs_compiler
from support.wheels import contents, make_wheel

pytestmark = needs_compiler

STAMPS = {12: Stamp(12, "12.9", "12.9.5", "12.9.4"), 13: Stamp(13, "13.5", "13.5.1", "13.0.3")}


def own_wheel(folder, major, requires, bindings):
    files = {
        "demo/__init__.py": "",
        f"demo/_ext{SO}": elf(exports=f"PyInit__ext cu{major}"),
        f"@DATA@/platlib/top{SO}": elf(exports=f"PyInit_top cu{major}"),
        "demo/table.txt": f"{major}",
        "@INFO@/entry_points.txt": "[gui_scripts]\nd = demo:d\n[pyinstaller40]\nhook-dirs = demo:h",
        "@INFO@/licenses/LICENSE": "",
    }
    needs = [line.format(major) for line in requires]
    wheel = make_wheel(folder / f"raw{major}", files, tag=LINUX, requires=needs)
    stamp = (
        STAMPS[major] if bindings else replace(STAMPS[major], bindings=None, bindings_floor=None)
    )
    return stamp_wheel(wheel, stamp, folder / f"stamped{major}")


def meaning(wheel):
    """The files, with METADATA's lines in any order."""
    found = {name: data for name, data in contents(wheel).items() if not name.endswith("RECORD")}
    return found | {
        "demo-1.0.dist-info/METADATA": {*found["demo-1.0.dist-info/METADATA"].split(b"\n")}
    }


@pytest.mark.parametrize(
    ("requires", "bindings"),
    [
        ([], True),
        (["numpy", "cuda-bindings=={}.*", "nvidia-nccl-cu{}"], True),
        (['cuda-bindings[all]=={0}.*; extra == "cu{0}"'], True),
        (["nvidia-nccl-cu{}"], False),
    ],
)
def test_the_result_is_that_of_one_machine(tmp_path, requires, bindings):
    own = [own_wheel(tmp_path, major, requires, bindings) for major in STAMPS]
    alone = [merge([wheel], tmp_path / f"alone{n}").wheel for n, wheel in enumerate(own)]
    expected = meaning(merge(own, tmp_path / "at once").wheel)
    assert meaning(merge(alone, tmp_path / "in two steps").wheel) == expected


def test_the_draft_of_a_killed_merge_is_removed(tmp_path):
    dead, living = (tmp_path / f".merge-{name}.part" for name in ("dead", "living"))
    dead.touch()
    living.touch()
    os.utime(dead, (0, 0))
    merge([own_wheel(tmp_path, 12, [], True)], tmp_path)
    assert list(tmp_path.glob("*.part")) == [living]
