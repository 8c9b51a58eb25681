"""A folder whose fingerprint is unchanged is not read, and no change keeps the fingerprint."""

import os
import time

import pytest

from support.projects import write
from wheelweld.environments.checksums import Checksums, confirm, scan


def back_dated_edit(folder):
    before = (file := folder / "deep/b").stat()
    file.write_text(file.read_text().upper())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "back-dated": back_dated_edit,
    "removed": lambda folder: (folder / "deep/b").unlink(),
    "added": lambda folder: (folder / "deep/c").touch(),
    "folder renamed": lambda folder: (folder / "deep").rename(folder / "other"),
    "made a program": lambda folder: (folder / "a").chmod(0o755),
}


def settled(folder, known=None):
    time.sleep(0.03)
    return confirm(folder, known) if known else scan(folder, Checksums())


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "folder", {"a": "first", "deep/b": "second"})


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_each_change_is_noticed(folder, change):
    known = settled(folder)
    assert known.fingerprint
    change(folder)
    assert settled(folder, known) is None


def test_the_checksums_of_an_untouched_folder_are_not_even_parsed(folder):
    known = settled(folder)._replace(files="no JSON")
    assert confirm(folder, known) == known


def test_a_file_that_could_change_again_with_the_same_dates_gives_no_fingerprint(
    folder, monkeypatch
):
    monkeypatch.setattr(time, "time_ns", lambda: (folder / "a").stat().st_ctime_ns)
    assert not scan(folder, Checksums()).fingerprint


def test_what_may_come_or_change_does_not_hide_a_later_change(folder):
    known = settled(folder)
    write(folder, {"a": "other", "new": ""})
    time.sleep(0.03)
    allowed = {"may_be_added_to": True, "may_change": "a".__eq__}

    known = confirm(folder, known, **allowed)

    assert known.fingerprint
    back_dated_edit(folder)
    assert confirm(folder, known, **allowed) is None
