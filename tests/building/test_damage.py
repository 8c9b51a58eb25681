"""Damage to any file of a cached build heals: the next wheel is that of a clean build."""

import os
import random
from pathlib import Path

import pytest

from support.projects import Wheelweld, edit, write


def emptied(file):
    file.write_bytes(b"")


def cut_short(file):
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2])


def overwritten_with_size_and_date_kept(file):
    status = file.stat()
    file.write_bytes(file.read_bytes().replace(b"1", b"2").replace(b"e", b"a"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def files_of_builds(wheelweld):
    """Less those of the environments, which are hard links into uv's cache."""
    folders = [*wheelweld.cache.glob("v*/builds"), *wheelweld.cache.glob("v*/commands")]
    files = (file for folder in folders for file in sorted(folder.rglob("*")))
    return [f for f in files if f.is_file() and not f.is_symlink() and "env" not in f.parts]


def test_every_file_is_emptied(c_project, tmp_path):
    wheelweld = Wheelweld(tmp_path / "home")
    good = wheelweld.build(c_project, "--dev")
    database = Path(good.entry["builds"][0]["compile_commands"])
    commands = database.read_text()
    emptied(database)
    assert wheelweld.build(c_project, "--dev").reason is None
    assert database.read_text() == commands

    for file in files_of_builds(wheelweld):
        emptied(file)
    assert wheelweld.build(c_project, "--dev").wheel.read_bytes() == good.wheel.read_bytes()


@pytest.mark.tier("slow")
def test_some_files_are_damaged_before_an_edit(sample, tmp_path):
    """With four modules, Python.h is precompiled. The edit includes a header that none did."""
    chance, project = random.Random(1), sample("edit-loop")
    write(project, {"demo/third.pyx": "value = 1000", "demo/fourth.pyx": "value = 1000"})
    wheelweld = Wheelweld(tmp_path / "home")
    before = wheelweld.build(project, "--dev").wheel.read_bytes()
    there = ("demo/numbers.h", "static", '#include "spare.h"\nstatic')
    back = ("demo/numbers.h", '#include "spare.h"\nstatic', "static")
    edit(project / there[0], *there[1:])
    after = wheelweld.build(project, "--dev").wheel.read_bytes()
    edit(project / back[0], *back[1:])
    wheelweld.build(project, "--dev", "--refresh")

    def damage_then_edit(damage, files, change, expected):
        for file in files:
            damage(file)
        edit(project / change[0], *change[1:])
        assert wheelweld.build(project, "--dev").wheel.read_bytes() == expected, (damage, files)

    damage_then_edit(cut_short, [*wheelweld.cache.rglob("source/demo/spare.h")], there, after)
    damage_then_edit(cut_short, [*wheelweld.cache.rglob("precompiled/*")], back, before)
    for damage in (Path.unlink, overwritten_with_size_and_date_kept):
        for change, expected in ((there, after), (back, before)):
            files = files_of_builds(wheelweld)
            damage_then_edit(damage, chance.sample(files, len(files) // 10), change, expected)
