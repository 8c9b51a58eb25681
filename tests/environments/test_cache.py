"""The cache stays within its size limit, and damage to it heals."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from support.projects import write
from wheelweld.cli import main
from wheelweld.console import PlainProgress
from wheelweld.environments import cleaning
from wheelweld.environments.cache import (
    KINDS,
    cache_folder,
    entries_in_use,
    locked,
    made_once,
    mark_used,
    release,
)
from wheelweld.environments.cleaning import finish_with_cache, size_limit

MB = 10**6


@pytest.fixture(autouse=True)
def limit(monkeypatch):
    monkeypatch.setenv("WHEELWELD_CACHE_SIZE", "3.5MB")
    release()
    yield
    release()


def command(name, files=None, kind="builds"):
    """A whole command that uses one entry. By default a new entry takes 1 MB."""
    entry = cache_folder(kind) / name
    time.sleep(0.011)  # the file system's clock may tick as seldom as this
    with locked(entry):
        write(entry, files or ({} if entry.exists() else {"deep/in/data": bytes(MB)}))
    finish_with_cache(PlainProgress())
    return entry


def left():
    return "".join(sorted(path.name for path in cache_folder("builds").parents[1].glob("*/*/?/")))


@pytest.mark.parametrize(
    ("text", "size"),
    [
        *(("", 10**10), ("500MB", 500 * MB), ("5G", 5000 * MB), (" 2 GiB ", 2 * 2**30)),
        *(("1.5gb", 1500 * MB), ("64Ki", 2**16), (".5T", 5 * 10**11), ("4096", 4096), ("0", 0)),
    ],
)
def test_a_size_is_read_as_people_type_it(monkeypatch, text, size):
    monkeypatch.setenv("WHEELWELD_CACHE_SIZE", text)
    assert size_limit() == size


@pytest.mark.parametrize("text", ["lots", "-1G", "5 GX", "1,5G", "G", "5iB", "1e9", "inf"])
def test_anything_else_is_refused(monkeypatch, capsys, text):
    monkeypatch.setenv("WHEELWELD_CACHE_SIZE", text)
    assert main(["clean"]) == 2
    assert f"WHEELWELD_CACHE_SIZE is '{text}', which is not a size" in capsys.readouterr().err


@pytest.mark.parametrize("kind", KINDS)
def test_what_was_used_longest_ago_goes(kind, capsys):
    command("a"), command("b", kind=kind), command("c"), command("a")
    assert left() == "abc"
    command("d")
    assert left() == "acd"
    assert not capsys.readouterr().err


def test_growth_deep_in_an_entry_is_noticed(monkeypatch):
    monkeypatch.setattr(cleaning, "_STILL_GROWING_NS", 0)
    command("a"), command("b"), command("c")
    command("b", {"deep/in/more": bytes(MB)})
    assert left() == "bc"


@pytest.mark.parametrize(("minutes", "expected"), [(0, "abc"), (2, "bc")])
def test_an_entry_that_stays_in_use_is_measured_once_a_minute(monkeypatch, minutes, expected):
    monkeypatch.setattr(cleaning, "_STILL_GROWING_NS", 0)
    command("a"), command("b")
    with locked(entry := command("c")):
        write(entry, {"deep/in/more": bytes(MB)})
    os.utime(entry, (later := time.time() + 60 * minutes, later))
    finish_with_cache(PlainProgress(), but=KINDS)
    assert left() == expected
    finish_with_cache(PlainProgress())
    assert left() == "bc"


def test_a_killed_command_is_made_up_for():
    command("a"), command("b"), command("c")
    with using("c") as other:
        command("b")
        write(cache_folder("builds"), {"c/deep/in/more": bytes(MB)})
        other.kill()
    command("b")
    assert left() == "bc"
    assert not list(cache_folder("builds").glob("*.lease"))


def test_only_the_folders_that_changed_are_listed(monkeypatch):
    monkeypatch.setattr(cleaning, "_STILL_GROWING_NS", 0)
    command("a"), command("b")
    listed, real = [], cleaning._list
    monkeypatch.setattr(
        cleaning, "_list", lambda path, status: listed.append(path) or real(path, status)
    )
    entry = command("a")
    assert listed == [str(entry)]


def test_a_lower_limit_holds_at_once_and_one_too_low_is_reported(monkeypatch, capsys):
    command("a"), command("b"), command("c")
    monkeypatch.setenv("WHEELWELD_CACHE_SIZE", "1.5M")
    command("a")
    assert (left(), capsys.readouterr().err) == ("a", "")
    monkeypatch.setenv("WHEELWELD_CACHE_SIZE", "500k")
    command("a")
    assert left() == ""
    assert "needs more than the cache's limit of 500.0 kB" in capsys.readouterr().err


def test_a_file_that_entries_share_counts_once(tmp_path):
    write(tmp_path, {"shared": bytes(3 * MB)})
    for name in "abc":
        with locked(entry := cache_folder("testbeds") / name):
            entry.mkdir()
            os.link(tmp_path / "shared", entry / "shared")
    finish_with_cache(PlainProgress())
    assert left() == "abc"
    command("d")
    assert left() == "d"


def using(name, kind="builds"):
    """Another process, which has unlocked the entry and goes on running."""
    program = f"""
from wheelweld.environments.cache import *
with locked(cache_folder({kind!r}) / {name!r}): pass
print(flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", program], **pipes)
    process.stdout.readline()
    return process


def test_what_another_command_uses_stays(monkeypatch, capsys):
    command("a", kind="toolkits")
    monkeypatch.setenv("WHEELWELD_CACHE_SIZE", "0")
    with using("a", "toolkits") as other:
        command("b")
        assert (main(["clean"]), left()) == (0, "a")
        assert "left 1.0 MB that running commands" in capsys.readouterr().out
        other.kill()
    command("b")
    assert left() == ""


def test_other_formats_are_freed_and_other_programs_files_are_not(tmp_path):
    theirs = ["v2/builds/x/data", "v2/other/y/data", "v2/other/y.lock", "data"]
    write(tmp_path / "cache", dict.fromkeys(theirs, bytes(4 * MB)))
    write(tmp_path / "cache", {"v1/builds/o/data": bytes(3 * MB), "v1/builds/o.lock": ""})
    command("a")
    assert left() == "axy"
    assert all((tmp_path / "cache" / name).exists() for name in theirs)


def overwrite(file):
    """With the same size and date."""
    status = file.stat()
    file.write_bytes(bytes(byte ^ 1 for byte in file.read_bytes()))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "cut short": lambda file: os.truncate(file, file.stat().st_size // 2),
    "overwritten": overwrite,
    "deleted": lambda file: file.unlink(),
    "folder deleted": lambda file: shutil.rmtree(file.parent),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damage_to_any_file_heals(tmp_path, damage):
    contents = {"include/cuda.h": b"header", "lib/libcudart.so.13": b"library"}

    def use():
        entry = made_once(cache_folder("toolkits") / "t", lambda folder: write(folder, contents))
        finish_with_cache(PlainProgress())
        return {name: (entry / name).read_bytes() for name in contents}

    use()
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert len(files) >= 6
    for file in files:
        time.sleep(0.025)
        use()  # which now trusts the files' dates
        damage(file)
        assert use() == contents
        assert (cache_folder("toolkits") / "CACHEDIR.TAG").read_text().startswith("Signature: 8a")
        assert (cache_folder("toolkits") / "t.lock").exists()


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_lease_is_written_again(damage):
    folder = cache_folder("builds")
    mark_used(folder / "a")
    damage(next(folder.glob("*.lease")))
    mark_used(folder / "b")
    assert entries_in_use(folder) >= {folder / "a", folder / "b"}


def test_a_new_hard_link_or_date_is_no_damage(tmp_path):
    entry = made_once(cache_folder("wheels") / "w", lambda folder: write(folder, {"a": "a"}))
    release()
    os.link(entry / "a", tmp_path / "link")
    os.utime(entry / "a", (1, 1))
    assert made_once(entry, lambda _: pytest.fail("it was made again")) == entry
