"""In its copy, a build finds what it would find in the checkout, less old build output."""

import os
import socket
import subprocess

import pytest

from support.git import commit_all, git
from support.projects import snapshot, write
from support.steps import Steps
from wheelweld.config.project import load_package
from wheelweld.errors import WheelweldError
from wheelweld.sources.snapshot import take_snapshot

TRACKED = {
    ".gitignore": "deps/\nbuild/\n*.o\n*.gen",
    "VERSION": "1",
    "common/a.c": "a",
    "common/deep/b.h": "b",
    "package/setup.py": "",
    "package/own.c": "own",
    "package/run.sh": "#!/bin/sh\necho ran",
}
C_H = "package/deps/c.h"
UNTRACKED = {C_H: "c", "common/new.c": "new", "../beside/d.h": "d"}
WAY_OUT = "d=$(mktemp -d); ln -s $d out"


@pytest.fixture
def checkout(tmp_path):
    root = write(tmp_path / "checkout", TRACKED)
    (root / "package/run.sh").chmod(0o750)
    (root / "package/link").symlink_to("../common/deep")
    (root / "package/full-link").symlink_to(root / "common")
    (root / "common/twin.c").hardlink_to(root / "common/a.c")
    os.utime(root / "common/a.c", (10**9, 10**9))
    commit_all(root)
    git(root, "tag", "v1")
    return write(root, UNTRACKED)


@pytest.fixture
def steps(tmp_path):
    return Steps(tmp_path / "build")


@pytest.mark.parametrize(
    ("line", "changed"),
    [
        ("cat ../VERSION", "VERSION"),
        ("cat deps/c.h", C_H),
        ("cat ../../beside/d.h", "../beside/d.h"),
        ("cat ../../checkout/VERSION", "VERSION"),
        ('cat "$(dirname "$(pwd -P)")/common/a.c"', "common/a.c"),
        ("cat ../co*/*.c", "common/another.c"),
        ("cat link/b.h link/../a.c", "common/a.c"),
        ("cat full-link/new.c", "common/new.c"),
        ("d=$(mktemp -d); ln -s $PWD $d/in; cat $d/in/deps/c.h; rm -r $d", C_H),
        ("cat new/c.h; ln -s deps new; cat new/c.h; rm new", C_H),
        ("ln -s deps l; cat l/c.h; ln -sfn ../common l; cat l/new.c; rm l", "common/new.c"),
        (
            "mkdir a b; ln -s ../deps a/l; cat b/l/c.h; mv -T a b; cat b/l/c.h; rm -r b",
            C_H,
        ),
        ("cat own.c l; ln -s deps/c.h l; cat l; rm l", C_H),
        ("mkdir a b; ln -s ../deps/c.h a/l; cat b/l b/l; mv -T a b; cat b/l; rm -r b", C_H),
        (f"{WAY_OUT}; cat out/l out/l; ln -s $PWD/deps/c.h $d/l; cat out/l; rm -r out $d", C_H),
        (f"{WAY_OUT}; cat out/l/c.h; ln -s $PWD/deps $d/l; cat out/l/c.h; rm -r out $d", C_H),
        ("cat ../optional || true", "optional"),
        ("wc -c ../common/new.c; stat -c '%s %Y' ../VERSION", "VERSION"),
        ("find ../common deps -type f | sort | xargs cat", "common/deep/another.h"),
        ("tar c -C .. common/deep | tar xO", "common/deep/b.h"),
        ("cat $(git rev-parse --show-toplevel)/VERSION; git describe --tags --dirty", "VERSION"),
        ("./run.sh; stat -c %a run.sh; cat ../VERSION", "VERSION"),
        ("[ ../common/a.c -ef ../common/twin.c ] && cat ../common/twin.c", "common/a.c"),
        ("[ own.c -nt ../common/a.c ] && echo newer", "common/a.c"),
    ],
)
def test_it_finds_the_same_and_a_change_is_noticed(checkout, steps, line, changed):
    package = checkout / "package"
    expected = subprocess.check_output(line, shell=True, cwd=package, text=True)
    observed = steps.observed(steps.copy(package).shell(line))
    assert steps.printed == expected

    def why_changed():
        return observed.why_changed(take_snapshot(load_package(package)), [])

    assert why_changed() is None
    write(checkout, {changed: "changed"})
    assert why_changed() == f"{os.path.relpath(checkout / changed, package)} changed"


def test_nothing_that_it_writes_reaches_the_checkout(checkout, steps):
    before = snapshot(checkout)
    changes = "echo 2 >> ../VERSION; mv ../common/deep ../moved; rm full-link/a.c; mkdir ../build"
    steps.copy(checkout / "package").shell(f"{changes}; cat ../VERSION ../moved/*; ls ../common")
    assert steps.printed.split() == ["12", "bnew.c", "twin.c"]
    assert snapshot(checkout) == before


def test_old_output_is_not_there_or_is_out_of_date(checkout, steps):
    left = ["package/build/lib/old.py", "package/own.o", "common/a.o", "out/CMakeCache.txt"]
    write(checkout, dict.fromkeys([*left, "out/old.h", "package/made.gen"], "left"))
    line = "cat build/lib/* own.o ../common/*.o ../out/*; [ made.gen -ot own.c ] && echo older"
    steps.copy(checkout / "package").shell(line)
    assert steps.printed == "older\n"


def test_a_server_on_this_machine_finds_the_whole_checkout(checkout, steps):
    with socket.create_server(("127.0.0.1", 0)) as server:
        steps.copy(checkout / "package").python(f"socket.create_connection({server.getsockname()})")
    assert (steps.source / "../common/new.c").read_text() == "new"


def test_a_file_that_cannot_be_copied_is_reported(checkout, steps):
    os.mkfifo(checkout / "pipe")
    (report,) = steps.copy(checkout / "package").shell("cat ../pipe").mirror_reports
    assert report.unavailable == [str(checkout / "pipe")]


def test_with_no_observer_the_whole_checkout_is_copied_less_old_output(checkout, tmp_path):
    write(checkout, {"package/build/lib/old.py": "", "package/own.o": "", "common/ready.o": ""})
    taken = take_snapshot(load_package(checkout / "package"))
    copy = taken.copy_whole_checkout_to(tmp_path / "copy", taken.mirror_rules()).parent
    files = {name for name, file in snapshot(copy).items() if file and not name.startswith(".git/")}
    assert files == {*TRACKED, "package/deps/c.h"} | {
        f"common/{name}" for name in ("new.c", "twin.c", "ready.o")
    }


def test_a_source_is_copied_as_it_was_and_a_log_that_grows_stops_nothing(tmp_path):
    package = write(tmp_path / "package", {"a.pyx": "before", "log": "before"})
    taken = take_snapshot(load_package(package))
    write(package, {"a.pyx": "after", "log": "before, and after"})
    copy = taken.copy_to(tmp_path / "copy")
    assert {file.name: file.read_text() for file in copy.iterdir()} == {"a.pyx": "before"}


def test_an_extra_input_that_does_not_exist(tmp_path):
    write(tmp_path, {"pyproject.toml": "[tool.wheelweld]\nextra-inputs = ['../gone']"})
    with pytest.raises(WheelweldError, match=r"pyproject\.toml:2: extra-inputs names '\.\./gone'"):
        take_snapshot(load_package(tmp_path))
