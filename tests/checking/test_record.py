import random
import zipfile

import pytest

from support.audits import SO, elf, findings, make_wheel, pe
from wheelweld.checking.binaries import BinaryError, read_binary
from wheelweld.checking.flow import check

RECORD = "demo-1.0.dist-info/RECORD"
FILES = {"demo/__init__.py": "a = 1\n", "demo/b.py": "b = 2\n", "demo/c,d é.txt": "text"}


def test_a_sound_wheel_passes(tmp_path):
    assert findings(make_wheel(tmp_path, FILES)) == []


def test_every_fault_of_a_record_is_listed_at_once(tmp_path):
    def edit(members):
        members["demo/__init__.py"] = b"a = 9\n"
        members["demo/b.py"] = b"b = 9\n"
        members["demo/extra.py"] = b""
        del members["demo/c,d é.txt"]

    (report,) = check([make_wheel(tmp_path, FILES, edit=edit)])
    assert {finding.code for finding in report.findings} == {"bad-record"}
    assert {file: found.message for found in report.findings for file in found.files} == {
        "demo/__init__.py": "does not match its hash in RECORD",
        "demo/b.py": "does not match its hash in RECORD",
        "demo/extra.py": "is not listed in RECORD",
        "demo/c,d é.txt": "is listed in RECORD but is not in the wheel",
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b",6\ndemo/b", b",7\ndemo/b", "has 6 bytes, and RECORD says 7"),
        (b"__init__.py,sha256", b"__init__.py,md5", "has no hash of SHA-256 strength"),
        (b",6\ndemo/b", b"\ndemo/b", "is not `path,hash,size`"),
        (b"\ndemo/b", b"\ndemo/__init__.py,,\ndemo/b", "is listed in RECORD 2 times"),
    ],
)
def test_a_bad_row(tmp_path, old, new, message):
    def edit(members):
        members[RECORD] = members[RECORD].replace(old, new)

    (report,) = check([make_wheel(tmp_path, FILES, edit=edit)])
    (finding,) = report.findings
    assert (finding.code, finding.file) == ("bad-record", "demo/__init__.py")
    assert message in finding.message


def test_a_renamed_wheel(tmp_path):
    wheel = make_wheel(tmp_path, FILES)
    (report,) = check([wheel.rename(wheel.with_name(wheel.name.replace("1.0", "2.0")))])
    (finding,) = report.findings
    assert finding.code == "bad-record"
    assert "is not of demo 2.0" in finding.message


def test_no_record(tmp_path):
    wheel = make_wheel(tmp_path, FILES, edit=lambda members: members.pop(RECORD))
    assert findings(wheel) == [("bad-record", RECORD)]


def test_a_member_that_fails_its_crc(tmp_path):
    wheel = make_wheel(tmp_path, FILES)
    wheel.write_bytes(wheel.read_bytes().replace(b"b = 2", b"b = 3"))
    assert findings(wheel) == [("bad-record", "demo/b.py")]


@pytest.mark.parametrize("name", ["../outside.py", "/outside.py", "C:/x.py", "demo\\..\\..\\x.py"])
def test_a_path_that_leaves_the_wheel(tmp_path, name):
    assert findings(make_wheel(tmp_path, FILES | {name: ""})) == [("bad-archive", name)]


def test_a_member_that_is_a_folder_too(tmp_path):
    assert findings(make_wheel(tmp_path, FILES | {"demo": ""})) == [("bad-archive", "demo")]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_member_that_is_there_twice(tmp_path):
    wheel = make_wheel(tmp_path, FILES)
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("demo/b.py", "b = 2\n")
    assert findings(wheel) == [("bad-archive", "demo/b.py")]


def test_an_unreadable_wheel_does_not_stop_the_others(tmp_path):
    cut = make_wheel(tmp_path / "cut", FILES)
    cut.write_bytes(cut.read_bytes()[:-40])
    misnamed = make_wheel(tmp_path, FILES).rename(tmp_path / "demo.whl")
    twice = make_wheel(tmp_path / "twice", {"other-1.dist-info/METADATA": ""})
    bad_metadata = make_wheel(tmp_path / "meta", FILES, metadata=["Requires-Dist: a b c"])
    reports = check([cut, misnamed, twice, bad_metadata, make_wheel(tmp_path, FILES)])
    codes = [[finding.code for finding in report.findings] for report in reports]
    assert codes == [["bad-archive"]] * 4 + [[]]


def test_a_randomly_damaged_wheel_gets_a_verdict(tmp_path):
    wheel = make_wheel(tmp_path, FILES)
    sound, chance = wheel.read_bytes(), random.Random(6)
    for _ in range(12):
        damaged = bytearray(sound)
        for _ in range(25):
            damaged[chance.randrange(len(damaged))] ^= 0xFF
        wheel.write_bytes(damaged)
        assert {code for code, _ in findings(wheel)} in ({"bad-archive"}, {"bad-record"})


def test_a_randomly_damaged_binary_is_read_or_refused(tmp_path):
    chance, outcomes, file = random.Random(6), set(), tmp_path / f"_ext{SO}"
    for sound in (elf("libc.so.6"), pe("KERNEL32.dll")) * 60:
        damaged = bytearray(sound)
        for _ in range(8):
            damaged[chance.randrange(4, 0x300)] = chance.randrange(256)
        file.write_bytes(damaged)
        try:
            read_binary(file)
            outcomes.add("read")
        except BinaryError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
