"""What `--watch` takes for a save, with no build in between."""

import os
import shutil
import signal
import threading

import pytest

from support.projects import write
from wheelweld.config.project import select_packages
from wheelweld.sources.watching import Watcher

pytestmark = pytest.mark.skipif(os.name == "nt", reason="a wait is cut short by a signal")


@pytest.fixture
def watcher(c_project):
    write(c_project, {"include/n.h": "", "old.h": ""})
    watcher = Watcher()
    watcher.follow(select_packages([], c_project)[1], [])
    return watcher


@pytest.fixture
def saves(watcher, c_project):
    """Gives the files of the next round, or none if no round starts within `seconds`."""

    def give_up(*_):
        raise KeyboardInterrupt

    def wait(seconds=10):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            return [os.path.relpath(path, c_project) for path in watcher.wait()]
        except KeyboardInterrupt:
            return []
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    before = signal.signal(signal.SIGALRM, give_up)
    yield wait
    signal.signal(signal.SIGALRM, before)


def test_a_file_that_is_removed_during_a_round(saves, c_project):
    (c_project / "old.h").unlink()

    assert saves() == ["old.h"]


def test_a_save_by_renaming(saves, c_project):
    for text in "ab":
        write(c_project, {"old.h.tmp": text})
        (c_project / "old.h.tmp").replace(c_project / "old.h")
        assert saves() == ["old.h"]


def test_a_folder_that_is_removed_and_made_again_is_still_watched(saves, c_project):
    shutil.rmtree(c_project / "include")
    write(c_project, {"include/n.h": "of another branch"})
    assert saves() == ["include/n.h"]

    write(c_project, {"include/n.h": "edited"})

    assert saves() == ["include/n.h"]


def test_a_folder_that_is_swapped_for_another(saves, c_project, tmp_path):
    (c_project / "include").rename(tmp_path / "away")
    write(tmp_path / "other", {"n.h": "other"}).rename(c_project / "include")

    assert saves() == ["include/n.h"]


def test_the_whole_package_goes_and_comes_back(saves, c_project, tmp_path):
    c_project.rename(tmp_path / "away")
    assert "demo.c" in saves()

    threading.Timer(0.3, os.rename, [tmp_path / "away", c_project]).start()

    assert "demo.c" in saves()


def test_an_edit_and_a_new_file_are_one_round(saves, c_project):
    threading.Timer(0.3, write, [c_project, {"old.h": "edited", "new.h": ""}]).start()

    assert saves() == ["new.h", "old.h"]
    assert saves(seconds=0.5) == []


def test_an_outside_file_counts_once_a_build_has_read_it(watcher, saves, c_project):
    write(c_project.parent, {"common/c.h": ""})
    threading.Timer(0.3, write, [c_project, {"old.h": '#include "../common/c.h"'}]).start()
    assert saves() == ["old.h"]
    watcher.follow_also([c_project.parent / "common/c.h"])

    threading.Timer(0.6, write, [c_project, {"../common/c.h": "edited", "demo.c": ""}]).start()

    assert saves() == ["demo.c", "../common/c.h"]


def test_a_delivered_wheel_is_no_save(saves, c_project):
    write(c_project, {"out/demo-1.0-py3-none-any.whl": ""})

    assert saves(seconds=0.5) == []


def test_a_file_that_is_written_all_the_time_holds_no_round_back(saves, c_project):
    over = threading.Event()

    def scribble():
        while not over.wait(0.03):
            write(c_project, {".old.h.swp": "again"})

    threading.Thread(target=scribble).start()
    write(c_project, {"old.h": "edited"})
    saved = saves()
    over.set()

    assert saved == ["old.h"]
