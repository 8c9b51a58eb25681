"""Bad inputs are refused, with the cause named and nothing written."""

import os
import struct
import zipfile

import pytest

from merge_wheels import MergeError, Stamp, merge, stamp_wheel
from merge_wheels._write.archive import ZipWriter
from support.audits import pe
from support.merging import SIMPLE, make_inputs, make_wheel, merged, refusal
from support.wheels import record_hash

RECORD = "pkg-1.0.dist-info/RECORD"
pytestmark = pytest.mark.filterwarnings("ignore:Duplicate name")


@pytest.mark.parametrize(
    ("option", "values", "cause"),
    [
        ("name", ("pkg", "other"), "differ in project"),
        ("name", ("pkg-cu12", "other-cu13"), "differ in project"),
        ("version", ("1.0", "1.0.1"), "differ in version"),
        ("version", ("1.0", "1.0+dev"), "differ in version"),
        ("version", ("1.10", "1.1"), "differ in version"),
        ("tag", ("cp311-abi3-win_amd64", "cp312-abi3-win_amd64"), "differ in Python tag"),
        ("tag", ("cp313-cp313-win_amd64", "cp313-cp313t-win_amd64"), "differ in ABI"),
        ("tag", ("py3-none-linux_x86_64", "py3-none-linux_aarch64"), "architecture"),
        ("tag", ("py3-none-win_amd64", "py3-none-win_arm64"), "architecture"),
        ("tag", ("py3-none-any", "py3-none-win_amd64"), "platform"),
        ("tag", ("py3-none-manylinux1_x86_64", "py3-none-musllinux_1_2_x86_64"), "platform"),
    ],
)
def test_inputs_that_disagree(tmp_path, option, values, cause):
    inputs = make_inputs(tmp_path, **{option: dict(zip((12, 13), values, strict=True))})
    message = refusal(inputs, tmp_path, name="pkg")
    assert cause in message
    assert all(str(wheel) in message for wheel in inputs)


def test_spelling_is_no_disagreement(tmp_path):
    names, versions = {12: "My.Pkg", 13: "my_pkg"}, {12: "1.0RC1", 13: "1.0.0rc1"}
    assert merged(tmp_path, name=names, version=versions).wheel.name.startswith("my_pkg-1.0.0rc1-")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pkg-2.0-py3-none-linux_x86_64.whl", "holds pkg 1.0"),
        ("other-1.0-py3-none-linux_x86_64.whl", "holds pkg 1.0"),
        ("pkg-1.0-py3-none-linux_aarch64.whl", "other tags than its name"),
        ("pkg-1.0-cp312-cp312-linux_x86_64.whl", "other tags than its name"),
        ("pkg.zip", "is not named"),
    ],
)
def test_a_file_name_that_lies(tmp_path, name, cause):
    inputs = [wheel.rename(wheel.with_name(name)) for wheel in make_inputs(tmp_path)]
    assert cause in refusal(inputs, tmp_path)


def test_one_major_twice(tmp_path):
    one, other = make_inputs(tmp_path)
    other = other.rename(tmp_path / other.name)
    assert "are both for cu12" in refusal([one, f"12={other}"], tmp_path)
    assert "are both for cu12" in refusal([one, one], tmp_path)


@pytest.mark.parametrize("files", [SIMPLE | {"pkg/_m.abi3.so": "same"}, {"top.py": "same"}])
def test_a_stale_build_needs_stamps(tmp_path, files):
    inputs = make_inputs(tmp_path, files)
    for at, major in enumerate((12, 13)):
        assert "stale build" in refusal(inputs, tmp_path)
        stamp_wheel(inputs[at], Stamp(major, *[f"{major}.0"] * 3), inputs[at].parent)
    assert merge(inputs, tmp_path / "out").majors == (12, 13)


def test_an_already_merged_wheel(tmp_path):
    assert "already a merged wheel" in refusal([f"12={merged(tmp_path).wheel}"], tmp_path)
    by_script = make_wheel(tmp_path, {f"pkg/cu{m}/_m.abi3.so": str(m) for m in (12, 13)})
    assert "builds in pkg/cu12 and pkg/cu13" in refusal([f"12={by_script}"], tmp_path)


def replaced(name, change):
    return lambda members: [(n, change(data) if n == name else data) for n, data in members]


def without(name):
    return lambda members: [member for member in members if not member[0].endswith(name)]


MOD_HASH = record_hash(b"MAJOR = 13").encode()
DAMAGE = {
    "pkg/mod.py does not match its hash": replaced("pkg/mod.py", bytes.lower),
    "pkg/mod.py has 11 bytes, but RECORD says 10": replaced("pkg/mod.py", lambda d: d + b"\n"),
    "extra.py is missing from RECORD": lambda members: [("extra.py", b""), *members],
    "lists pkg/mod.py, which is not in the wheel": without("mod.py"),
    "pkg/mod.py is in the wheel twice": lambda members: [("pkg/mod.py", b"MAJOR = 13"), *members],
    "is in RECORD twice": replaced(RECORD, lambda data: data * 2),
    "has no SHA-256": replaced(RECORD, lambda data: data.replace(MOD_HASH, b"")),
    "or stronger hash": replaced(
        RECORD, lambda data: data.replace(MOD_HASH, record_hash(b"MAJOR = 13", "md5").encode())
    ),
    "not a list of path, hash and size": replaced(RECORD, lambda data: b"a,b\n" + data),
    "RECORD is not a list": replaced(RECORD, lambda data: b"\xff" + data),
    "has no pkg-1.0.dist-info/RECORD": without("RECORD"),
    "has no pkg-1.0.dist-info/WHEEL": without("WHEEL"),
    "has 2 .dist-info folders": lambda members: [("b-1.dist-info/x", b""), *members],
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_members_that_disagree_with_record(tmp_path, cause):
    inputs = make_inputs(tmp_path, entries={13: DAMAGE[cause]})
    message = refusal(inputs, tmp_path)
    assert cause in message
    assert str(inputs[1]) in message


def test_a_twin_of_a_sound_member_is_checked_too(tmp_path):
    files = SIMPLE | {"pkg/same.txt": "aaaa"}
    inputs = make_inputs(tmp_path, files, entries={13: replaced("pkg/same.txt", bytes.upper)})
    assert f"{inputs[1]}: pkg/same.txt does not match" in refusal(inputs, tmp_path)


def test_what_record_may_hold(tmp_path):
    def loosened(members):
        stronger = record_hash(b"MAJOR = 13", "sha512").encode()
        change = lambda data: data.replace(MOD_HASH, stronger).replace(b"\n", b"\r\n\r\n")  # noqa: E731
        return [("pkg/", b""), (f"{RECORD}.jws", b"{}"), *replaced(RECORD, change)(members)]

    plain = merged(tmp_path / "plain").wheel.read_bytes()
    assert merged(tmp_path, entries={13: loosened}).wheel.read_bytes() == plain


@pytest.mark.parametrize(
    "path", ["../up.py", "pkg/../../up", "/abs", "C:/abs", "a\\..\\up", "./a", "a//b", "a\nb"]
)
def test_a_path_that_leaves_the_wheel(tmp_path, path):
    message = refusal(make_inputs(tmp_path, SIMPLE | {path: ""}), tmp_path)
    assert "a path that leaves the wheel" in message


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"@INFO@/WHEEL": "Wheel-Version: 2.0\n"}, "only 1.x"),
        ({"@INFO@/METADATA": "Version: 1.0\n"}, "no valid Name"),
        ({"@INFO@/METADATA": "Name: pkg\nVersion: one\n"}, "Invalid version"),
        ({"@INFO@/METADATA": "Name pkg\n"}, "no 'Name: value'"),
        ({"@INFO@/METADATA": b"Name: \xff\n"}, "not UTF-8"),
        ({"@INFO@/METADATA": "Name: pkg\nVersion: 1\nRequires-Dist: a b\n"}, "invalid requirement"),
        ({"@INFO@/entry_points.txt": "no group = x"}, "malformed"),
        ({"@DATA@/elsewhere/x": ""}, "none of the .data folders"),
        ({"@DATA@/purelib/pkg/mod.py": ""}, "install to the same place"),
    ],
)
def test_malformed_metadata(tmp_path, files, cause):
    assert cause in refusal(make_inputs(tmp_path, SIMPLE | files), tmp_path)


def patch_directory(wheel, name, offset, layout, value):
    data = bytearray(wheel.read_bytes())
    struct.pack_into(layout, data, data.rindex(name.encode()) - 46 + offset, value)
    wheel.write_bytes(data)


@pytest.mark.parametrize(
    ("offset", "layout", "value", "cause"),
    [
        (16, "<L", 1, "pkg/mod.py fails its CRC"),
        (8, "<H", 1, "encrypted"),
        (10, "<H", zipfile.ZIP_LZMA, "something but deflate"),
        (20, "<L", 5, "corrupt compressed data"),
        (20, "<L", 40, "corrupt compressed data"),
        (42, "<L", 0, "header that disagrees"),
        (42, "<L", 10**9, "past its own end"),
    ],
)
def test_a_damaged_zip_entry(tmp_path, offset, layout, value, cause):
    inputs = make_inputs(tmp_path)
    patch_directory(inputs[0], "pkg/mod.py", offset, layout, value)
    assert cause in refusal(inputs, tmp_path)


def test_a_member_larger_than_declared_is_not_inflated_to_its_end(tmp_path):
    shrunk = replaced(RECORD, lambda data: data.replace(b",9000000", b",9"))
    inputs = make_inputs(tmp_path, SIMPLE | {"big": bytes(9_000_000)}, [12], entries={12: shrunk})
    patch_directory(inputs[0], "big", 24, "<L", 9)
    assert "holds more than the 9 bytes" in refusal(inputs, tmp_path)


@pytest.mark.parametrize("kept", [0, 10, 300, -1, -30])
def test_a_truncated_zip(tmp_path, kept):
    inputs = make_inputs(tmp_path)
    inputs[0].write_bytes(inputs[0].read_bytes()[:kept])
    assert f"{inputs[0]}: not a valid zip: it is truncated" in refusal(inputs, tmp_path)


def test_inputs_that_are_no_files(tmp_path):
    assert refusal([tmp_path / "absent.whl", tmp_path], tmp_path).count("cannot be read") == 2
    assert "no wheel to merge" in refusal([], tmp_path)


def test_the_size_limit(tmp_path):
    names = [f"pkg/part{at:02}" for at in range(17)]
    inputs = make_inputs(tmp_path, SIMPLE | dict.fromkeys(names, ""))
    for name in names:
        patch_directory(inputs[0], name, 24, "<L", 2**32 - 2)
    assert "unpacks to 68 GiB; the limit is 64 GiB" in refusal(inputs, tmp_path)


def test_the_member_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("merge_wheels._read.archive.MAX_MEMBERS", 4)
    assert "has 5 members; the limit is 4" in refusal(make_inputs(tmp_path), tmp_path)


@pytest.mark.parametrize(
    "path", ["top.txt", "hook.pth", "ns/data.txt", "@DATA@/scripts/tool", "pkg.libs/x.dll"]
)
def test_a_collision_names_both_files(tmp_path, path):
    inputs = make_inputs(tmp_path, SIMPLE | {path: "@MAJOR@"})
    message = refusal(inputs, tmp_path)
    path = path.replace("@DATA@", "pkg-1.0.data")
    assert f"{inputs[0]}: {path} and {inputs[1]}: {path} differ" in message


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"x": {12: ""}, "x/y": {13: ""}}, "another input has a folder there"),
        ({"ns/a.py": "", "ns/__init__.py": {13: ""}}, "another input's plain folder"),
        ({"a.txt": {12: ""}, "A.txt": {13: ""}}, "differ only in case"),
        ({"Dir/a.txt": {12: ""}, "dir": {13: ""}}, "differ only in case"),
        ({"pkg.cu12/mod.py": ""}, "is in the way"),
        ({"_wheelweld_pkg/__init__.py": ""}, "is in the way"),
        ({"@INFO@/entry_points.txt": "[console_scripts]\na = pkg:f@MAJOR@"}, "[console_scripts] a"),
        ({"@INFO@/entry_points.txt": {12: "[plugins]\na = pkg"}}, "differ in entry_points.txt"),
    ],
)
def test_other_collisions(tmp_path, files, cause):
    inputs = make_inputs(tmp_path, SIMPLE | files, tag="py3-none-win_amd64")
    assert cause in refusal(inputs, tmp_path)


def test_every_fault_is_listed_at_once(tmp_path):
    inputs = make_inputs(
        tmp_path,
        majors=(12, 13, 14),
        version={12: "1.0", 13: "1.0", 14: "2.0"},
        tag={12: "py2-none-any", 13: "py3-none-any", 14: "py3-none-any"},
        entries={13: DAMAGE["pkg/mod.py does not match its hash"]},
    )
    with pytest.raises(MergeError) as caught:
        merge([*inputs, tmp_path / "absent.whl", inputs[0]], tmp_path / "out")
    causes = ["cannot be read", "does not match", "in version", "in Python tag", "both for cu12"]
    assert len(caught.value.faults) == len(causes)
    assert all(cause in fault for cause, fault in zip(causes, caught.value.faults, strict=True))


def test_an_input_is_never_overwritten(tmp_path):
    inputs = make_inputs(tmp_path)
    before = inputs[0].read_bytes()
    with pytest.raises(MergeError, match="would replace this input"):
        merge(inputs, inputs[0].parent)
    assert inputs[0].read_bytes() == before


@pytest.mark.parametrize("trouble", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_folder_as_it_was(tmp_path, monkeypatch, trouble):
    old = merged(tmp_path).wheel
    old.write_bytes(b"old")

    def fail(writer):
        raise trouble

    monkeypatch.setattr(ZipWriter, "finish", fail)
    with pytest.raises(MergeError if isinstance(trouble, OSError) else KeyboardInterrupt):
        merged(tmp_path)
    assert [(path, path.read_bytes()) for path in old.parent.iterdir()] == [(old, b"old")]


def test_an_input_that_changes_after_it_was_verified(tmp_path, monkeypatch):
    inputs = make_inputs(tmp_path)
    finish = ZipWriter.finish
    monkeypatch.setattr(
        ZipWriter,
        "finish",
        lambda writer: (os.utime(inputs[0], (1e9, 1e9)), finish(writer)),
    )
    with pytest.raises(MergeError, match="changed while it was being read"):
        merge(inputs, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("folder", ["pkg", "pkg.libs"])
def test_a_dll_that_only_another_major_bundles(tmp_path, folder):
    files = {"pkg/__init__.py": "", "pkg/_ext.pyd": lambda major: pe("X.dll", f"rt{major}.dll")}
    files[f"{folder}/x.dll"] = {13: pe(exports="x")}
    old, new = make_inputs(tmp_path, files, tag="py3-none-win_amd64")
    wanted = f"{old}: pkg/_ext.pyd would load another major's library, {new}: {folder}/x.dll"
    assert wanted in refusal([old, new], tmp_path, compact=folder == "pkg")
